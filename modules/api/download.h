/* Sends a file as the response, a piece at a time, as fast as the client takes it. */
#pragma once

#include "modules/api/request.h"

/* Takes `fd`, and ends the request. If the file is shorter than `length`, the client sees that. */
void download_start(struct api_request *request, int fd, const char *content_type, int64_t length);
