"""With this folder on PYTHONPATH, a process on Linux meets what differs in macOS's kernel.

It follows xnu's `poll_nocancel`, `vn_kqfilter` and `filt_vnode_common`, and setrlimit(2).
"""

import errno
import os
import resource
import select
import stat
import sys
import sysconfig
from types import SimpleNamespace

_epoll, _poll, _setrlimit = select.epoll, select.poll, resource.setrlimit
READ, WRITE, ADD, DELETE = -1, -2, 1, 2
_MASKS = {READ: select.POLLIN, WRITE: select.POLLOUT}


def _isRefused(descriptor):
    return stat.S_ISCHR(os.fstat(descriptor).st_mode) and not os.isatty(descriptor)


class Poll:
    """For one descriptor. It reports nothing unless asked, and takes no device."""

    _asked = None, 0

    def register(self, descriptor, events):
        self._asked = descriptor, events

    def poll(self, milliseconds):
        descriptor, events = self._asked
        if events and _isRefused(descriptor):
            return [(descriptor, select.POLLNVAL)]
        real = _poll()
        if events & (select.POLLIN | select.POLLHUP):
            # The end of input counts as a hang-up, though the peer may still be reading.
            real.register(descriptor, events | _HALF_CLOSED)
        elif events:
            real.register(descriptor, events)
        return [
            (each, select.POLLHUP if found & _HALF_CLOSED else found)
            for each, found in real.poll(milliseconds)
        ]


class Kqueue:
    """It takes no device, and does not report the end of a file, nor here the rest of one."""

    def __init__(self):
        self._real, self._masks = _epoll(), {}
        self.close, self.fileno = self._real.close, self._real.fileno

    def control(self, changes, most, timeout=None):
        for each in changes or ():
            self._change(each.ident, _MASKS[each.filter], each.flags == ADD)
        return [
            kevent(descriptor, filter)
            for descriptor, found in (self._real.poll(timeout) if most else ())
            for filter, mask in _MASKS.items()
            if self._masks[descriptor] & mask and found & (mask | select.POLLHUP | select.POLLERR)
        ]

    def _change(self, descriptor, mask, isAdded):
        if _isRefused(descriptor):
            raise OSError(errno.EINVAL, "Invalid argument")
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            if old := self._masks.pop(descriptor, 0):
                self._real.unregister(descriptor)
            if new := old | mask if isAdded else old & ~mask:
                self._masks[descriptor] = new
                self._real.register(descriptor, new)


def kevent(ident, filter, flags=0):
    return SimpleNamespace(ident=ident, filter=filter, flags=flags, data=0, fflags=0)


def setrlimit(which, limits):
    if limits[0] > 10240:
        raise ValueError("current limit exceeds maximum limit")
    _setrlimit(which, limits)


# It is read from a file that is named after the platform.
sysconfig.get_config_vars()
sys.platform = "darwin"
sys.modules["_scproxy"] = SimpleNamespace(_get_proxy_settings=dict, _get_proxies=dict)
_HALF_CLOSED = select.POLLRDHUP
del select.epoll, select.POLLRDHUP
vars(select).update(poll=Poll, kqueue=Kqueue, kevent=kevent, KQ_EV_EOF=0x8000)
vars(select).update(KQ_FILTER_READ=READ, KQ_FILTER_WRITE=WRITE, KQ_EV_ADD=ADD, KQ_EV_DELETE=DELETE)
resource.setrlimit = setrlimit
_setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
