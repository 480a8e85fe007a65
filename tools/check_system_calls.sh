#!/bin/sh
# Fails if code outside the system layer uses something that Windows or macOS lacks.
cd "$(dirname "$0")/.." || exit
grep -rnE --include='*.py' --include='*.cpp' --include='*.h' \
  --exclude='system_*' --exclude-dir=system --exclude-dir=fuzz \
  -e '^\s*(import|from) (fcntl|resource|pwd|grp|termios|msvcrt)\b' \
  -e 'select\.poll' \
  -e "[\"']/(proc|sys|dev)/" \
  -e '\bos\.(pread|pwrite|uname|fork|register_at_fork|killpg|setsid|getuid|fchmod|memfd_create)\b' \
  -e '\bos\.(sched_\w+|posix_\w+|O_(NOFOLLOW|NONBLOCK|CLOEXEC|DIRECTORY))\b' \
  -e '\bsignal\.(SIG(KILL|HUP|CHLD|PIPE|ALRM|USR[0-9])|pthread_\w+|alarm)\b' \
  -e '#include <(unistd|fcntl|pthread|dlfcn|windows|sys/\w+)\.h>' \
  src native
# grep's status is 1 if it read every file and found nothing.
[ $? = 1 ] && exit 0
echo "Such calls belong in src/recfeed/_core/system or native/core/system_*.cpp." >&2
exit 1
