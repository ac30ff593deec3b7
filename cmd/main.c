#include <fcntl.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>

#include "cmd/command.h"
#include "runtime/base/alloc.h"

/* With stdout closed, the next file opened would take its number, and get the log. */
static bool fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    alloc_init();
    /* Abandoned work may still be running at exit, so OpenSSL must not be taken down under it. */
    if (argc < 1 || !fill_standard_descriptors() || sodium_init() < 0 ||
        !OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL)) {
        fputs("sotto: cannot set up the process\n", stderr);
        return EXIT_FAILURE;
    }
    return command_line_run(argv);
}
