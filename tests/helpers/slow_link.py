"""A loopback link to a database that can add a delay to each round trip, or freeze with its sockets open."""

import asyncio
import socket
import threading
from contextlib import suppress


class SlowLink:
    def __init__(self, port, seconds=0.0):
        self._target, self._seconds = port, seconds
        self._loop, self._flowing = asyncio.new_event_loop(), asyncio.Event()
        self._flowing.set()
        self._open, self._cut = set(), set()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._join, "127.0.0.1", 0))
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def leading_to(self, url):
        return url.replace(f":{self._target}/", f":{self.port}/")

    def freeze(self):
        self._do(self._flowing.clear)

    def thaw(self):
        self._do(self._flowing.set)

    def cut_silently(self):
        """What is sent on the open connections is lost from now on. New ones work."""
        self._do(lambda: self._cut.update(self._open))

    def close(self):
        self.thaw()
        self._do(lambda: [each.close() for each in (self._server, *self._open)])

    def _do(self, change):
        async def changing():
            change()

        asyncio.run_coroutine_threadsafe(changing(), self._loop).result()

    async def _join(self, from_client, to_client):
        with suppress(OSError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target, family=socket.AF_INET)
            self._open |= {to_client, to_server}
            await asyncio.gather(
                self._carry(from_client, to_server, 0), self._carry(from_server, to_client, self._seconds)
            )
        to_client.close()

    async def _carry(self, reader, writer, seconds):
        with suppress(OSError):
            while data := await reader.read(2**16):
                await self._flowing.wait()
                if writer not in self._cut:
                    self._loop.call_later(seconds, writer.write, data) if seconds else writer.write(data)
        await asyncio.sleep(2 * seconds)
        self._open.discard(writer)
        writer.close()
