"""By module, the names that Python's documentation does not give as available on both Windows and macOS."""

import re

_OS = (
    r"fork\w*|register_at_fork|killpg|[gs]et(sid|pgid|pgrp|e?uid|e?gid|groups|priority|loadavg)|nice|uname|sysconf\w*|"
    r"p(read|write)v?|(read|write)v|sendfile|posix_\w+|POSIX_\w+|sched_\w+|fdatasync|sync|lockf|mkfifo|pipe2|memfd_create|"
    r"wait[34]|waitid|WNOHANG|f?statvfs|[fl]?chown|fchmod|fchdir|\w+xattr|[gs]et_blocking|"
    r"O_(NONBLOCK|CLOEXEC|DIRECT|DIRECTORY|NOFOLLOW|NOATIME|D?SYNC|TMPFILE|PATH)"
)
_SIGNAL = r"SIG(?!(INT|TERM|ABRT|FPE|ILL|SEGV|_IGN|_DFL)$)\w+|pthread_\w+|alarm|pause|[gs]etitimer|sig(?!nal)\w+"
NOT_ON_WINDOWS = {"os": re.compile(_OS), "signal": re.compile(_SIGNAL), "mmap": re.compile(r"(MAP|PROT|MADV)_\w+")}
