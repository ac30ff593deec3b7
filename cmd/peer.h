#pragma once

#include "cmd/command.h"

void peers_print(const struct args *args, const json_t *peers);
