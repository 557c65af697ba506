import secrets

from gitsync.model.yamltext import dump_yaml
from tests.cli.calling import call

FILE = "app/web.yaml"


class Shop:
    """A repository with one marked image, its registry, and a configuration with no apps."""

    def __init__(self, repo, registry, folder):
        self.repo, self.registry, self.config = repo, registry, folder / "gitsync.yaml"
        self.image = f"{registry.host}/acme/web"
        self.configure()

    def policy(self, **settings):
        policy = {"name": "web", "image": self.image, "semver": "1.x", "plainHttp": True} | settings
        return {key: value for key, value in policy.items() if value is not None}

    def entry(self, *policies, **settings):
        return {
            "repo": self.repo.url,
            "ref": "main",
            "policies": list(policies or [self.policy()]),
        } | settings

    def configure(self, *policies, apps=(), **settings):
        self.write({"imageUpdates": [self.entry(*policies, **settings)], "apps": list(apps)})

    def write(self, settings):
        self.config.write_text(dump_yaml(settings))

    def publish(self, *tags):
        """Gives the last one's digest."""
        return [self.registry.push(tag, secrets.token_bytes()) for tag in tags][-1]

    def text(self, tag, policy="web"):
        return f"image: {self.image}:{tag} # gitsync.dev/image: {policy}\n"

    def start(self, tag, *published):
        if published:
            self.publish(*published)
        return self.repo.commit({FILE: self.text(tag)})

    def update(self, *options, code=0):
        result = call("images", "update", "-c", self.config, *options)
        assert result.code == code, result.out + result.err
        return result

    def changes_nothing(self, *options, code=0):
        """Gives what the command said."""
        before = self.repo.git("for-each-ref")
        result = self.update(*options, code=code)
        assert self.repo.git("for-each-ref") == before, result.out
        return result.out + result.err

    def read(self, file=FILE, branch="main"):
        return self.repo.git("show", f"{branch}:{file}") + "\n"

    def tip(self, branch="main"):
        return self.repo.git("rev-parse", branch)


class RealShop(Shop):
    """Its registry is a real Gitea's, given as a Publisher, and needs a login."""

    def __init__(self, repo, publisher, folder):
        super().__init__(repo, publisher, folder)
        self.image = publisher.address(f"web-{secrets.token_hex(4)}").removeprefix("oci://")
        self.configure()

    def policy(self, **settings):
        return super().policy(auth=self.registry.auth, **settings)

    def publish(self, *tags):
        address = f"oci://{self.image}"
        return [self.registry.oras(address, tag, {"a": secrets.token_hex()}, "a") for tag in tags][-1]


def on_next_request(registry, monkeypatch, action):
    """Something happens while a round is under way: after it has read Git, and before it pushes."""

    class Requests(list):
        def append(self, request):
            if not self:
                action()
            super().append(request)

    monkeypatch.setattr(registry, "requests", Requests())
