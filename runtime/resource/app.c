#include "runtime/resource/app.h"

#include "runtime/base/text.h"

const struct app *const built_in_apps[] = { &psi_app, NULL };

const struct app *app_find(const char *name)
{
    for (const struct app *const *app = built_in_apps; *app; app++)
        if (text_equal((*app)->name, name))
            return *app;
    return NULL;
}

void app_run_release(struct app_run *run)
{
    json_release(&run->columns);
    json_release(&run->order);
}
