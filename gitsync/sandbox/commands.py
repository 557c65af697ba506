"""How each program of the control plane is started: its flags, and the files that they name."""

import secrets
import socket

import yaml
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from gitsync.sandbox.folder import Folder, kubeconfig_text

ADMIN = "sandbox-admin"
CONTROLLERS = "system:kube-controller-manager"
NODE = "sandbox-node"

_BUSY_CONTROLLERS = ("deployment", "replicaset", "statefulset", "job", "namespace", "gc")


class Commands:
    def __init__(self, folder: Folder, *, audit: bool) -> None:
        self._folder = folder
        self._audit = audit
        self._reserved: list[socket.socket] = []
        self._etcd_url = f"http://127.0.0.1:{self._reserve_port()}"
        self._etcd_peer_url = f"http://127.0.0.1:{self._reserve_port()}"
        self._dead_proxy = f"http://127.0.0.1:{self._reserve_port()}"
        self._api_port = self._reserve_port()
        self.server = f"https://127.0.0.1:{self._api_port}"
        self.tokens = {user: secrets.token_hex(24) for user in (ADMIN, CONTROLLERS, NODE)}
        key = rsa.generate_private_key(65537, 2048)
        pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        self._signing_key = folder.write("service-accounts.key", pem.decode())
        folder.write(folder.kubeconfig.name, self._kubeconfig(ADMIN))

    def _reserve_port(self) -> int:
        """Stays bound but never listens: our server can share the port, and nobody else is dealt it."""
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self._reserved.append(holder)
        return int(holder.getsockname()[1])

    def _kubeconfig(self, user: str) -> str:
        return kubeconfig_text(self.server, self._folder.ca_file, self.tokens[user])

    def environment(self) -> dict[str, str]:
        # A webhook's URL may name any host. Go sends all but loopback to this proxy, which refuses.
        # Calls to Services (.svc) are stopped by the egress configuration instead.
        return {"HTTPS_PROXY": self._dead_proxy, "HTTP_PROXY": self._dead_proxy, "NO_PROXY": ".svc"}

    def etcd(self) -> list[str]:
        return [
            *self._etcd_member(),
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={self._etcd_peer_url}",
            "--unsafe-no-fsync",  # the data ends with the sandbox
            "--heartbeat-interval=20",  # a lone member has nobody to wait for
            "--election-timeout=200",
            "--logger=zap",
            "--log-level=error",
        ]

    def save_snapshot(self) -> list[str]:
        return [f"--endpoints={self._etcd_url}", "snapshot", "save", str(self._folder.etcd_snapshot)]

    def restore_snapshot(self) -> list[str]:
        return ["snapshot", "restore", str(self._folder.etcd_snapshot), *self._etcd_member()]

    def _etcd_member(self) -> list[str]:
        return [
            f"--data-dir={self._folder.etcd_data}",
            f"--initial-advertise-peer-urls={self._etcd_peer_url}",
            f"--initial-cluster=default={self._etcd_peer_url}",
        ]

    def api_server(self) -> list[str]:
        users = "".join(f"{token},{user},{user},system:masters\n" for user, token in self.tokens.items())
        return [
            f"--etcd-servers={self._etcd_url}",
            f"--cert-dir={self._folder.ca_file.parent}",
            f"--secure-port={self._api_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--service-account-key-file={self._signing_key}",
            f"--service-account-signing-key-file={self._signing_key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--token-auth-file={self._folder.write('tokens.csv', users)}",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-cluster-ip-range=127.96.0.0/16",
            "--enable-aggregator-routing=true",
            "--feature-gates=WatchList=false",  # etcd 3.4 cannot serve streaming lists
            "--profiling=false",
            self._egress_flag(),
            *(self._audit_flags() if self._audit else []),
        ]

    def _egress_flag(self) -> str:
        """Sends calls to Services, pods and nodes into a socket that does not exist."""
        transport = {"uds": {"udsName": str(self._folder.path / "no-cluster-network")}}
        config = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [
                {"name": "cluster", "connection": {"proxyProtocol": "HTTPConnect", "transport": transport}}
            ],
        }
        return f"--egress-selector-config-file={self._folder.write('egress.yaml', yaml.safe_dump(config))}"

    def _audit_flags(self) -> list[str]:
        policy = {
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [
                {"level": "None", "users": ["system:apiserver", CONTROLLERS, NODE]},
                {"level": "Metadata"},
            ],
        }
        return [
            f"--audit-policy-file={self._folder.write('audit-policy.yaml', yaml.safe_dump(policy))}",
            f"--audit-log-path={self._folder.audit_log}",
            "--audit-log-maxsize=1000000",  # megabytes: readers keep offsets, so it must not rotate
        ]

    def controller_manager(self) -> list[str]:
        return [
            f"--kubeconfig={self._folder.write('controllers.kubeconfig', self._kubeconfig(CONTROLLERS))}",
            "--secure-port=0",
            "--leader-elect=false",
            f"--service-account-private-key-file={self._signing_key}",
            f"--root-ca-file={self._folder.ca_file}",
            f"--flex-volume-plugin-dir={self._folder.path / 'volume-plugins'}",  # it creates this folder
            "--controllers=*,-node-lifecycle-controller",  # the simulated node sends no heartbeats
            "--kube-api-qps=2000",
            "--kube-api-burst=4000",
            *(f"--concurrent-{name}-syncs=20" for name in _BUSY_CONTROLLERS),
        ]
