"""Which lecture each browser tab has open, so that two people are not sent to the same one."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass

#: A tab reports every 20 s, but a browser lets one in the background do so only once a minute.
PRESENCE_TIMEOUT_S = 150.0


@dataclass(frozen=True)
class Tab:
    author: str
    #: Chosen by the page.
    tab_id: str


class PresenceRegistry:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        #: Each tab's video id, and when that expires.
        self._claims: dict[Tab, tuple[str, float]] = {}

    def set_lecture(self, tab: Tab, video_id: str | None) -> None:
        with self._lock:
            self._claims.pop(tab, None)
            if video_id is not None:
                self._claims[tab] = (video_id, time.monotonic() + PRESENCE_TIMEOUT_S)

    def list_viewers(self, own_tab: Tab) -> dict[str, list[str]]:
        """By video id, the names of those who have it open in another tab."""
        viewers: dict[str, list[str]] = {}
        with self._lock:
            self._claims = {tab: claim for tab, claim in self._claims.items() if claim[1] > time.monotonic()}
            for tab, (video_id, _) in self._claims.items():
                if tab != own_tab and tab.author not in viewers.setdefault(video_id, []):
                    viewers[video_id].append(tab.author)
        return viewers

    def claim_first_free(self, tab: Tab, video_ids: Iterable[str]) -> str | None:
        """Atomic, so concurrent calls get different lectures."""
        with self._lock:
            viewers = self.list_viewers(tab)
            video_id = next((video_id for video_id in video_ids if video_id not in viewers), None)
            if video_id is not None:
                self.set_lecture(tab, video_id)
            return video_id
