"""The least that any operator on this client must do: start, list the servers, and patch each one's status once."""

import asyncio
import sys

from kubernetes.aio import client, config

AT_ONCE = 32


async def main(kubeconfig, namespace):
    where = ("mcp-operator.dev", "v1alpha1", namespace, "mcpservers")
    async with await config.new_client_from_config(kubeconfig) as connection:
        api = client.CustomObjectsApi(connection)
        servers = iter((await api.list_namespaced_custom_object(*where))["items"])

        async def patch_some():
            for server in servers:
                name, patch = server["metadata"]["name"], {"status": {"state": "ok"}}
                await api.patch_namespaced_custom_object_status(
                    *where, name, patch, _content_type="application/merge-patch+json"
                )

        await asyncio.gather(*(patch_some() for _ in range(AT_ONCE)))
    await asyncio.Event().wait()  # so that its memory can be read, like the operator's


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
