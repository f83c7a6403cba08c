"""The recipients of a job's replies: the followers of that job, and the subscribers to all jobs."""

import logging
from dataclasses import replace

from unchoir.engine.execution.scheduler import QueuedJob
from unchoir.engine.jobs.status import Job, Kind, State
from unchoir.engine.osc import replies
from unchoir.engine.osc.transport import Peer

MAX_SUBSCRIBERS = 64
"""Limit for each subscriber list. UDP has no disconnect event, so the oldest entry is evicted."""

log = logging.getLogger(__name__)


class SubscriptionRegistry:
    def __init__(self) -> None:
        self.subscribers: list[Peer] = []
        self._followers: dict[QueuedJob, list[Peer]] = {}

    def add_subscriber(self, peer: Peer) -> None:
        """Send the changes of all jobs to `peer`."""
        _add_peer(peer, self.subscribers)

    def remove_subscriber(self, peer: Peer) -> None:
        """End the subscription of `peer`, if it has one."""
        if peer in self.subscribers:
            self.subscribers.remove(peer)

    def add_follower(self, ticket: QueuedJob, peer: Peer) -> None:
        """Send the replies of the job of `ticket` to `peer`."""
        _add_peer(peer, self._followers.setdefault(ticket, []))

    def notify_change(self, ticket: QueuedJob, previous: Job | None) -> None:
        """Send the change from `previous` to the job of `ticket` to its followers and the subscribers."""
        followers = self._followers.pop(ticket) if ticket.job.finished else self._followers[ticket]
        self.notify_peers(followers, previous, ticket.job)

    def notify_peers(self, followers: list[Peer], previous: Job | None, job: Job) -> None:
        """Send the change from `previous` to `job` to `followers` and the subscribers."""
        is_announced = previous is None or (previous.state is not job.state and not job.finished)
        initial_job = replace(job, state=State.QUEUED) if job.finished else job  # a refused request
        for peer in self.subscribers:
            if is_announced:
                peer.send_replies([replies.build_announcement(initial_job)])
            if peer not in followers:
                peer.send_replies(replies.build_replies(previous, job, chunk_bytes=None))
        for peer in followers:
            peer.send_replies(replies.build_replies(previous, job, peer.chunk_bytes))
        if job.finished and job.kind is Kind.SEPARATE:
            log.info("%r %s %r: %s", job.id, job.method, job.input, job.reason or job.state)


def _add_peer(peer: Peer, peers: list[Peer]) -> None:
    if peer not in peers:
        peers.append(peer)
        del peers[:-MAX_SUBSCRIBERS]
