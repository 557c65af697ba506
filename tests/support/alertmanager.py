"""A real Alertmanager on loopback, with clustering off."""

import subprocess

import httpx

from tests.support.programs import need
from tests.support.sshd import free_port
from tests.support.waiting import eventually


class Alertmanager:
    """`with Alertmanager(folder) as alertmanager`. It passes its alerts on to nobody."""

    def __init__(self, folder):
        self._folder, self._listen = folder, f"127.0.0.1:{free_port()}"
        self._program = need("prometheus-alertmanager")
        self.url = f"http://{self._listen}"

    def __enter__(self):
        self._client = httpx.Client(base_url=self.url, trust_env=False, timeout=30)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._client.close()

    def start(self):
        config, log = self._folder / "alertmanager.yaml", self._folder / "alertmanager.log"
        config.write_text("{route: {receiver: nobody}, receivers: [{name: nobody}]}")
        argv = [self._program, f"--config.file={config}", f"--storage.path={self._folder / 'alertmanager'}"]
        argv += [f"--web.listen-address={self._listen}", "--cluster.listen-address="]
        with log.open("w") as output:
            self._process = subprocess.Popen(argv, stdout=output, stderr=output)
        try:
            eventually(lambda: "Listening on" in log.read_text() or self._process.poll() is not None, 60)
            assert self._process.poll() is None, log.read_text()
            eventually(self._is_ready)
        except BaseException:
            self.stop()
            raise

    def stop(self):
        """Its alerts go with it."""
        self._process.kill()
        self._process.wait()

    def firing(self):
        """By alertname and app."""
        alerts = self._client.get("/api/v2/alerts").raise_for_status().json()
        return {(each["labels"]["alertname"], each["labels"]["app"]): each for each in alerts}

    def _is_ready(self):
        try:
            return self._client.get("/-/ready").is_success
        except httpx.ConnectError:
            return False
