"""Retries the news servers that are down, so that no job has to, and ends the waits when one works."""

import math
from dataclasses import dataclass

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.pool.client import PoolClient, ServerOutage
from nooklet.actors.queue.actor import DownloadQueue
from nooklet.actors.requests.owner import RequestOwner
from nooklet.runtime.database import Database
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.usenet.nntp.connection import ping_server
from nooklet.usenet.nntp.errors import ServerFault
from nooklet.usenet.servers import Server


@dataclass
class ServerRetrier:
    """Probes each server that is down when its retry is due, and resumes the work that waited for one."""

    database: Database
    configuration: Configuration
    pool: PoolClient
    queue: DownloadQueue
    requests: RequestOwner

    async def run(self, pulse: Heartbeat) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(pulse.keep_beating)
            nursery.start_soon(self._follow_settings)
            nursery.start_soon(self._announce)
            retrying: set[ServerOutage] = set()
            while True:
                await self.pool.send_outages()
                now, soonest = trio.current_time(), math.inf
                for server, outage in self.pool.outages.current.items():
                    if outage.retry_at > now:
                        soonest = min(soonest, outage.retry_at)
                    elif outage not in retrying:
                        retrying.add(outage)
                        nursery.start_soon(self._retry, server, outage, retrying)
                await self.pool.outages.changed.wait(soonest - now)

    async def _retry(self, server: Server, outage: ServerOutage, retrying: set[ServerOutage]) -> None:
        self.pool.outages.keep_only(self.configuration.current.servers)  # a probe may outlast its settings
        try:
            if server in self.pool.outages.current:
                await ping_server(server, outage.command_to_answer)
                self.pool.outages.note_working(server)
        except ServerFault as fault:
            self.pool.outages.note_failed_retry(outage, fault)
        retrying.remove(outage)

    async def _follow_settings(self) -> None:
        with self.database.watching("servers") as wakeup:
            while True:
                self.pool.outages.keep_only(self.configuration.current.servers)
                await wakeup.wait()

    async def _announce(self) -> None:
        while True:
            await self.pool.outages.seen_working.wait()
            self.queue.end_hold()
            await self.requests.retry_blocked("servers")
