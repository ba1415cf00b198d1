"""Reads a request's body, within a limit on its size and on its pauses."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

STALL_SECONDS = 10.0


async def read_body(request: Request, limit: int) -> bytes:
    def refusal(status: int, reason: str) -> HTTPException:
        # Closing the connection means that the rest of the body is never read.
        return HTTPException(status, reason, {"Connection": "close"})

    if int(request.headers.get("content-length", 0)) <= limit:
        body, chunks = bytearray(), request.stream()
        try:
            while len(body) <= limit:
                async with asyncio.timeout(STALL_SECONDS):
                    if not (chunk := await anext(chunks, b"")):
                        await chunks.aclose()
                        return bytes(body)
                body += chunk
        except (TimeoutError, ClientDisconnect):
            raise refusal(408, f"The body stopped after {len(body):,} bytes.") from None
    raise refusal(413, f"The body may have at most {limit:,} bytes.")
