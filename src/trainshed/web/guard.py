"""Who may see the console: whoever has had its token link, by a name that is really ours."""

import hmac
import ipaddress
import socket
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response

from trainshed.model.job import Keys
from trainshed.store.server_files import CONSOLE_PATH, Address, derived_secret

COOKIE_DAYS = 30
HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'; object-src 'none'",
    "cache-control": "no-store",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Refusal(Exception):
    def __init__(self, status: int, title: str, advice: str) -> None:
        self.status, self.title, self.advice = status, title, advice


@dataclass(frozen=True)
class Guard:
    address: Address
    keys: Keys

    @property
    def form_token(self) -> str:
        return derived_secret(self.keys, "form")

    def admit(self, request: Request) -> None:
        if not self._is_our_name(request.url.hostname or ""):
            # Another site's name, pointed at this address, would make its pages same-origin.
            raise Refusal(403, "Wrong address", "Open the console as `trainshed ui` prints it.")
        if not (
            self._has_token(request) or self._matches(request.cookies.get(self._cookie), "cookie")
        ):
            raise Refusal(401, "Sign in", "Run `trainshed ui`, and open the link that it prints.")

    def admit_change(self, request: Request, form_token: str | None) -> None:
        """Cookies are shared between ports, so another local server's page is another site too."""
        own = f"{request.url.scheme}://{request.url.netloc}"
        if request.headers.get("origin", own) != own or not self._matches(form_token, "form"):
            raise Refusal(403, "Refused", "That request didn't come from the console's own page.")

    def sign_in(self, request: Request, response: Response) -> None:
        if self._has_token(request):
            value = derived_secret(self.keys, "cookie")
            lasts = COOKIE_DAYS * 86_400
            response.set_cookie(self._cookie, value, lasts, path=CONSOLE_PATH, httponly=True)

    @property
    def _cookie(self) -> str:
        return f"trainshed-{self.address.port}"

    def _has_token(self, request: Request) -> bool:
        return self._matches(request.query_params.get("token"), "token")

    def _matches(self, given: str | None, purpose: str) -> bool:
        return hmac.compare_digest(
            (given or "").encode(), derived_secret(self.keys, purpose).encode()
        )

    def _is_our_name(self, name: str) -> bool:
        try:
            return bool(ipaddress.ip_address(name).version)
        except ValueError:
            return name in ("localhost", self.address.host.lower(), socket.gethostname().lower())
