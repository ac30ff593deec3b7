/* The names of the files in a job's folder of logs. A replica's attempts all add to one file. */
#pragma once

#include "runtime/base/json.h"
#include "runtime/resource/kinds.h"

/* "ALIAS+ROLE+INDEX.log" */
struct part_id task_log_name(const json_t *assignment);
/* {"log", "task", "role", "index"}; NULL for any other name. */
json_t *task_log_parse(const char *name);
