"""Keep other users of this machine, and other sites' pages, out of a local server."""

import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REFUSAL = "Open the whole address that digitlab printed, with its token."


class Guard:
    """Lets in whoever has the token: first in the address, and from then on in a cookie."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self.app, self.token = app, secrets.token_urlsafe(24)
        self.cookie = f"digitlab-{port}"  # a browser shares cookies among the ports of a host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                cookie = f"{self.cookie}={self.token}; Path=/; HttpOnly; SameSite=Lax"
                MutableHeaders(scope=message).append("set-cookie", cookie)
            await send(message)

        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        request = HTTPConnection(scope)
        if self._is_token(request.query_params.get("token")):
            return await self.app(scope, receive, send_with_cookie)
        # A page on another port counts as the same site, so a browser adds the cookie for it too.
        origin, host = request.headers.get("origin"), request.headers.get("host")
        is_own_page = origin is None or urlsplit(origin).netloc == host
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_token(bearer) or (
            is_own_page and self._is_token(request.cookies.get(self.cookie))
        ):
            return await self.app(scope, receive, send)
        return await PlainTextResponse(REFUSAL, 403)(scope, receive, send)

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(), self.token.encode())
