#include "runtime/resource/kinds.h"

#include <stdio.h>

struct part_id part_id(const char *whole, const char *name)
{
    struct part_id id;

    snprintf(id.text, sizeof id.text, "%s/%s", whole, name);
    return id;
}
