"""
Runs a command under the denials of Docker's default seccomp profile that matter to a sandbox:

    contained.py [--no-landlock] COMMAND...
"""

import ctypes
import errno
import os
import sys

ALLOW, FAIL_WITH, MASKED_EQUAL = 0x7FFF0000, 0x00050000, 7
NAMESPACE_FLAGS = [0x20000, *(1 << bit for bit in range(25, 31))]
DENIED = ["unshare", "setns", "mount", "umount2", "pivot_root", "fsopen", "pidfd_getfd", "kcmp"]


class Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


def main(words):
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ALLOW))

    def deny(name, failure, *when):
        call = library.seccomp_syscall_resolve_name(name.encode())
        tests = (Comparison * len(when))(*when)
        action = FAIL_WITH | failure
        assert library.seccomp_rule_add_array(context, action, call, len(when), tests) == 0

    for name in DENIED:
        deny(name, errno.EPERM)
    for flag in NAMESPACE_FLAGS:
        deny("clone", errno.EPERM, Comparison(0, MASKED_EQUAL, flag, flag))
    deny("clone3", errno.ENOSYS)
    if words[0] == "--no-landlock":
        deny("landlock_create_ruleset", errno.ENOSYS)
        del words[0]
    assert library.seccomp_load(context) == 0
    os.execv(words[0], words)


if __name__ == "__main__":
    main(sys.argv[1:])
