#include "cmd/interrupt.h"

#include <signal.h>

#include "runtime/base/scope.h"

static volatile sig_atomic_t came;

static void on_signal(UNUSED int number)
{
    came = 1;
}

void interrupt_catch(void)
{
    static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
    struct sigaction action = { .sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND }, before;

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN) /* nohup */
            sigaction(numbers[i], &action, NULL);
}

bool interrupt_came(void)
{
    return came;
}
