#include "runtime/resource/app.h"

#include "runtime/base/text.h"

static const struct app *const apps[] = { &psi_app };

const struct app *app_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(apps); i++)
        if (text_equal(apps[i]->name, name))
            return apps[i];
    return NULL;
}

void app_run_release(struct app_run *run)
{
    json_release(&run->columns);
    json_release(&run->order);
}
