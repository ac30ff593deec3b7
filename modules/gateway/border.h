/* Where a request for an engine comes off a link. The link's key alone says who has sent it. */
#pragma once

#include "modules/gateway/mesh.h"
#include "runtime/http/h2.h"

/* Takes the stream, from inside its session's on_request. */
void border_serve(struct meshes *meshes, const char *peer, struct h2_stream *stream);
