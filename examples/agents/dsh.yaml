# DeepSeek Harness with the tools of the profile `default`. It reloads its file, so new servers need no restart.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dsh
spec:
  selector:
    matchLabels: {app: dsh}
  template:
    metadata:
      labels:
        app: dsh
        # A changed file then arrives in a second, where the kubelet alone takes up to a minute.
        mcp-operator.dev/profile: default
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dsh
          image: your-dsh-image # any image with `dsh` on PATH, and a shell
          # DSH must be able to write to its home, so the file is linked into it. A subPath mount would never change.
          command:
            - sh
            - -c
            - |
              ln -sf /etc/mcp/cordis.patch.yml "$DSH_HOME/cordis.patch.yml"
              exec dsh --profile web --no-open --host 127.0.0.1 --port 3080
          workingDir: /home/dsh
          env:
            - {name: HOME, value: /home/dsh}
            - {name: DSH_HOME, value: /home/dsh}
            # With inotify, DSH can lose track of a linked file that changes twice in a moment, and never reloads again.
            - {name: CHOKIDAR_USEPOLLING, value: "true"}
            - {name: CHOKIDAR_INTERVAL, value: "250"}
          envFrom:
            - secretRef: {name: default-mcp-env} # MCP_GATEWAY_TOKEN, written by the operator
            - secretRef: {name: dsh} # yours, with DEEPSEEK_API_KEY
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/dsh}
            - {name: mcp, mountPath: /etc/mcp, readOnly: true}
      volumes:
        - name: home
          emptyDir: {}
        - name: mcp
          configMap: {name: default-mcp}
