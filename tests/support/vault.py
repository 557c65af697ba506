"""A real Vault on loopback, in memory and with TLS, with the transit engine at `transit/`."""

import os
import secrets
import ssl
import subprocess

import httpx

from gitsync.tools.install import ensure_program
from tests.support.sshd import free_port
from tests.support.waiting import eventually


class Vault:
    def __init__(self, folder):
        self._folder, self._listen = folder, f"127.0.0.1:{free_port()}"
        self.address, self.ca_file = f"https://{self._listen}", folder / "vault-ca.pem"
        self._root_token = secrets.token_hex(16)
        self.root_env = {"VAULT_TOKEN": self._root_token, "VAULT_CACERT": str(self.ca_file)}

    def __enter__(self):
        config, log = self._folder / "vault.hcl", self._folder / "log"
        config.write_text("disable_clustering = true\n")
        argv = [ensure_program("vault"), "server", "-dev-tls", "-dev-no-store-token", f"-config={config}"]
        argv += [f"-dev-listen-address={self._listen}", f"-dev-tls-cert-dir={self._folder}"]
        env = {"HOME": str(self._folder), "PATH": os.defpath, "VAULT_DEV_ROOT_TOKEN_ID": self._root_token}
        with log.open("w") as output:
            self._process = subprocess.Popen(argv, env=env, stdout=output, stderr=output)
        try:
            eventually(lambda: "Root Token" in log.read_text() or self._process.poll() is not None, 60)
            assert self._process.poll() is None, log.read_text()
            self.post("sys/mounts/transit", type="transit")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def post(self, path, /, **body):
        response = httpx.post(
            f"{self.address}/v1/{path}",
            json=body,
            headers={"X-Vault-Token": self._root_token},
            verify=ssl.create_default_context(cafile=self.ca_file),
            trust_env=False,
            timeout=30,
        )
        return response.raise_for_status().json() if response.status_code != 204 else None

    def new_key(self, name):
        """Its URL, as sops takes it."""
        self.post(f"transit/keys/{name}")
        return f"{self.address}/v1/transit/keys/{name}"

    def token_for(self, key_name):
        """One that may only decrypt, and only with that key."""
        policy = f'path "transit/decrypt/{key_name}" {{ capabilities = ["update"] }}'
        name = secrets.token_hex(4)
        self.post(f"sys/policies/acl/{name}", policy=policy)
        return self.post("auth/token/create", policies=[name])["auth"]["client_token"]
