"""What stands between gitsync and a cluster, on loopback: a TLS server, an OIDC issuer and proxies."""

import asyncio
import base64
import json
import ssl
import time
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

SERVER_NAME = "api.cluster.test"


def certificate(name, issuer=None, lifetime=timedelta(hours=1)):
    """The certificate and its key, as PEM. With no issuer, it is an authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    signer = serialization.load_pem_private_key(issuer[1].encode(), None) if issuer else key
    above = x509.load_pem_x509_certificate(issuer[0].encode()).subject if issuer else subject
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        above, subject, key.public_key(), x509.random_serial_number(), now - timedelta(days=1), now + lifetime
    )
    builder = builder.add_extension(x509.BasicConstraints(not issuer, None), True)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(signer, hashes.SHA256()).public_bytes(pem).decode(), secret.decode()


def jwt(name, seconds):
    claims = json.dumps({"sub": name, "exp": int(time.time()) + seconds}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


@asynccontextmanager
async def serving(handler, tls=None):
    runner = web.ServerRunner(web.Server(handler))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def echo_server(folder, authority):
    """Answers with who the request says that it is from."""
    (folder / "server.pem").write_text("".join(certificate(SERVER_NAME, authority)))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=authority[0])
    tls.load_cert_chain(folder / "server.pem")
    tls.verify_mode = ssl.CERT_OPTIONAL

    async def answer(request):
        if request.headers.get("Authorization") == "Bearer revoked":
            return web.Response(status=401)
        seen = {
            name.lower(): request.headers.getall(name)
            for name in request.headers
            if name.lower().startswith(("authorization", "impersonate-"))
        }
        if peer := request.transport.get_extra_info("peercert"):
            seen["certificate"] = peer["subject"][0][0][1]
        return web.json_response(seen | {"gzip": "gzip" in request.headers.get("Accept-Encoding", "")})

    return serving(answer, tls)


class Issuer:
    """Each refresh token is good for one use, and the client's name must be in the form."""

    def __init__(self):
        self.uses, self.lifetime = 0, 3600

    async def answer(self, request):
        if request.method == "GET":
            return web.json_response({"token_endpoint": f"http://{request.host}/token"})
        form = await request.post()
        if (form.get("client_id"), form["refresh_token"]) != ("cli", f"refresh-{self.uses}"):
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.uses += 1
        self.token = jwt(f"use-{self.uses}", self.lifetime)
        return web.json_response({"id_token": self.token, "refresh_token": f"refresh-{self.uses}"})


@asynccontextmanager
async def tunnel(scheme, port):
    """A SOCKS5 or CONNECT proxy that leads to one loopback port. Gives its URL and the hosts asked for."""
    asked = []

    async def copy(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        if scheme == "socks5":
            await reader.readexactly((await reader.readexactly(2))[1])
            writer.write(b"\5\0")
            length = (await reader.readexactly(5))[4]
            asked.append((await reader.readexactly(length + 2))[:-2].decode())
            writer.write(b"\5\0\0\1" + bytes(6))
        else:
            asked.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode().partition(":")[0])
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    try:
        yield f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}", asked
    finally:
        server.close()
