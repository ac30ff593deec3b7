#include "runtime/base/thread.h"

#include <signal.h>

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *arg,
                 struct error *err)
{
    sigset_t all, previous;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int result = pthread_create(thread, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (result != 0) {
        errno = result;
        return error_errno(err, "start thread %s", name);
    }
    pthread_setname_np(*thread, name);
    return 0;
}
