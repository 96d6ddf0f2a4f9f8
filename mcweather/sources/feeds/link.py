"""The connection to a publisher. Every request that wetterdienst makes passes through it.

wetterdienst keeps no rate limit, reads some 404s as "no data", and parses whatever arrives with status 200.
"""

from asyncio import StreamReader, sleep
from collections import deque
from collections.abc import Callable, Sequence
from http import HTTPStatus
from time import monotonic
from typing import NamedTuple

from aiohttp import ClientConnectionError, ClientHandlerType, ClientRequest, ClientResponse, hdrs
from wetterdienst import Settings
from wetterdienst.util.network import download_file

from mcweather.errors import SourceError

TIMEOUT_SECONDS = 120
# After this many requests in a row without an answer, the publisher is left alone until the next run.
MOST_UNANSWERED = 6
REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class Limit(NamedTuple):
    """At most so many requests in any so many seconds."""

    requests: int
    seconds: float


class Link:
    """Paces the requests to `host`, and makes a SourceError of each reply that is not what was asked for."""

    def __init__(self, host: str, limits: Sequence[Limit], is_whole: Callable[[str, bytes], bool]) -> None:
        self._host, self._limits, self._is_whole = host, limits, is_whole
        self._sent: deque[float] = deque(maxlen=max(limit.requests for limit in limits))
        self._unanswered = 0
        self._given_up: str | None = None
        # The ETag that the file being asked for had before, and that of the latest reply.
        self._known_tag = self._tag = ""
        client = {"middlewares": (self._exchange,), "timeout": TIMEOUT_SECONDS, "trust_env": True}  # for HTTPS_PROXY
        # Its cache would keep a damaged reply. What is already stored is not asked for again in any case.
        self.settings = Settings(cache_disable=True, fsspec_client_kwargs=client)

    def get(self, url: str, *, key: str | None = None) -> bytes:
        client = self.settings.fsspec_client_kwargs
        if key:
            client = client | {"headers": client["headers"] | {"Authorization": key}}
        file = download_file(
            url,
            self.settings.cache_dir,
            client_kwargs=client,
            cache_disable=True,
            use_certifi=self.settings.use_certifi,
        )
        file.raise_if_exception()
        return file.content.read()  # type: ignore[union-attr]

    def get_if_changed(self, url: str, tags: dict[str, str]) -> bytes:
        """Empty if the file still has its ETag in `tags`, which are by address, and are brought up to date."""
        self._known_tag = tags.get(url, "")
        try:
            if body := self.get(url):
                tags[url] = self._tag
        finally:
            self._known_tag = ""
        return body

    async def _exchange(self, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        if self._given_up:
            raise SourceError(f"not asked for, as {self._given_up}")
        address = str(request.url.with_query(None))  # a query can be a signature
        if request.url.host == self._host:
            await self._wait_for_turn()
        if self._known_tag:
            request.headers[hdrs.IF_NONE_MATCH] = self._known_tag
        try:
            response = await send(request)
        except ClientConnectionError, TimeoutError:
            self._unanswered += 1
            if self._unanswered >= MOST_UNANSWERED:
                self._given_up = f"{self._host} does not answer"
            raise
        self._unanswered, self._tag = 0, response.headers.get(hdrs.ETAG, "")
        if HTTPStatus.BAD_REQUEST <= response.status < HTTPStatus.INTERNAL_SERVER_ERROR:
            response.close()
            raise self._refusal(address, response.status, with_key=hdrs.AUTHORIZATION in request.headers)
        if response.status < 300 or (response.status == HTTPStatus.NOT_MODIFIED and not self._known_tag):
            await self._require_whole(address, response)
        return response

    async def _wait_for_turn(self) -> None:
        full = (limit for limit in self._limits if len(self._sent) >= limit.requests)
        now = monotonic()
        turn = max([now, *(self._sent[-limit.requests] + limit.seconds for limit in full)])
        self._sent.append(turn)
        await sleep(turn - now)

    def _refusal(self, address: str, status: int, *, with_key: bool) -> SourceError:
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            self._given_up = f"{self._host} has had too many requests (429)"
        elif status in REFUSALS and with_key:
            self._given_up = f"{self._host} refuses the key ({status}): check it, or ask for a new one"
        return SourceError(self._given_up or f"{address} answered {status}")

    async def _require_whole(self, address: str, response: ClientResponse) -> None:
        body = await response.read()
        if not (body.strip() and self._is_whole(address, body)):
            raise SourceError(f"the reply from {address} is {'cut off or not data' if body.strip() else 'empty'}")
        # Reading has drained the stream that wetterdienst is about to read.
        replay = StreamReader()
        replay.feed_data(body)
        replay.feed_eof()
        response.content = replay  # type: ignore[assignment]
