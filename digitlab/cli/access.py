"""Keep other users of this machine, and other sites' pages, out of a local server."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REFUSAL = "Open the whole address that digitlab printed. It is new at each start."


class Guard:
    """Lets in whoever has the token: as the first part of the path, or as a bearer token.

    There is no cookie, since a browser would send it to every port of this machine.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app, self.token = app, secrets.token_hex(16)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":  # no link may give the address away
                MutableHeaders(scope=message)["referrer-policy"] = "no-referrer"
            await send(message)

        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        first, slash, rest = scope["path"].removeprefix("/").partition("/")
        bearer = Headers(scope=scope).get("authorization", "").removeprefix("Bearer ")
        app = self.app
        if self._is_token(first):
            raw_path = scope["raw_path"].removeprefix(f"/{first}".encode())
            scope = {**scope, "path": f"/{rest}", "raw_path": raw_path}
            app = app if slash else RedirectResponse(f"{first}/")
        elif not self._is_token(bearer):
            app = PlainTextResponse(REFUSAL, 403)
        # The token is proof enough, and without a referrer a page's own origin may be "null".
        scope["headers"] = [header for header in scope["headers"] if header[0] != b"origin"]
        return await app(scope, receive, send_guarded)

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), self.token.encode())
