/* Reads a YAML config file into a draft. */
#pragma once

#include "runtime/config/draft.h"

#define CONFIG_FILE_MAX_BYTES (1024 * 1024)

/* A message about the content starts with "PATH:LINE: ". */
int config_file_read(struct draft *draft, const char *path, struct error *err);
