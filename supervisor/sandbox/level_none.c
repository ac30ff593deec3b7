/* The pod shares the host's files and network. Only its limits and the plain filter hold it. */
#include "supervisor/sandbox/entry.h"

static int probe(UNUSED struct regime *regime, UNUSED json_t *protections, UNUSED struct error *err)
{
    return 0;
}

static int admit(const struct cell *cell, const struct entrant *entrant, struct error *err)
{
    if (entry_drop_privileges(err) < 0 || entry_write_files(cell, entrant, err) < 0)
        return -1;
    return entry_finish(cell, entrant, err);
}

const struct level level_none = { .probe = probe, .admit = admit };
