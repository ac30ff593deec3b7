/* Removes the tables that jobs made, once they are old, if the owner has asked for that. */
#pragma once

#include "runtime/module/expiry.h"

/* Its argument is the struct tables. */
extern const struct expiry_rules result_expiry_rules;
