#!/bin/bash
# A one-node Kubernetes cluster with real pods and cluster DNS, in the current folder. node.py starts it as the first
# process of new network, mount and PID namespaces: nothing in it can reach the outside, and all of it ends with this.
set -euo pipefail
[[ $$ == 1 ]] || { echo "Start this through node.py: it would change this machine's own network." >&2; exit 1; }
address=$1
export KUBECONFIG=$PWD/kubeconfig

# The kubelet and containerd write to fixed paths and to the kernel's settings. Both get stand-ins.
mount --make-rshared /
for folder in /run /var/log /var/lib /opt; do
  mkdir -p "machine$folder"
  [[ $PWD/ == $folder/* || :$PATH == *:$folder/* ]] || mount --bind "machine$folder" "$folder"
done
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_max{keys,bytes}; do
  [[ -e /proc/sys/$setting ]] || continue
  cat "/proc/sys/$setting" >"machine/${setting//\//.}"
  mount --bind "machine/${setting//\//.}" "/proc/sys/$setting"
done

ip link set lo up
ip link add eth0 type bridge
ip address add "$address/24" dev eth0
ip link set eth0 up
ip route add default dev eth0
echo 1 >/proc/sys/net/ipv4/ip_forward

mkdir cni
cat >cni/10.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp",
 "ipam": {"type": "host-local", "dataDir": "$PWD/ipam", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
cat >containerd.toml <<END
version = 2
root = "$PWD/containerd-root"
state = "$PWD/containerd-state"
[grpc]
address = "$PWD/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:e2e"
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "$PWD/registries"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$PWD/cni"
END
containerd --config containerd.toml &>containerd.log &

etcd --data-dir etcd --unsafe-no-fsync &>etcd.log &
kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=certs --advertise-address="$address" \
  --service-account-key-file=certs/apiserver.key --service-account-signing-key-file=certs/apiserver.key \
  --service-account-issuer=https://kubernetes.default.svc --token-auth-file=tokens.csv --authorization-mode=RBAC \
  --service-cluster-ip-range=10.96.0.0/16 --kubelet-preferred-address-types=InternalIP \
  --enable-admission-plugins=OwnerReferencesPermissionEnforcement \
  --audit-policy-file=audit.yaml --audit-log-path=audit.log --audit-log-maxsize=10000 &>kube-apiserver.log &
until kubectl --cache-dir=kubectl-cache get --raw /readyz &>/dev/null; do sleep 0.3; done

kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=200 \
  --service-account-private-key-file=certs/apiserver.key --root-ca-file=certs/apiserver.crt \
  --flex-volume-plugin-dir="$PWD/volume-plugins" &>kube-controller-manager.log &
kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 &>kube-scheduler.log &
kube-proxy --kubeconfig=kubeconfig --hostname-override=node --cluster-cidr=10.244.0.0/24 \
  --conntrack-max-per-core=0 &>kube-proxy.log &

cat >Corefile <<END
cluster.local {
  bind $address
  kubernetes {
    kubeconfig $KUBECONFIG
  }
}
END
coredns &>coredns.log &

cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$PWD/containerd.sock
volumePluginDir: $PWD/volume-plugins
clusterDNS: [$address]
clusterDomain: cluster.local
resolvConf: ""
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
failCgroupV1: false
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
imageGCHighThresholdPercent: 100
evictionHard: {}
END
kubelet --config=kubelet.yaml --kubeconfig=kubeconfig --root-dir="$PWD/kubelet" --cert-dir="$PWD/kubelet-certs" \
  --hostname-override=node --node-ip="$address" &>kubelet.log &

touch started
wait -n
echo "A part of the cluster has exited. The logs are in $PWD." >&2
exit 1
