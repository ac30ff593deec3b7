#include "runtime/http/h2c.h"

#define UNSENT_MAX_BYTES (128 * 1024)

int h2c_step(struct h2_session *session, struct stream *stream, struct error *err)
{
    struct buf *input = stream_input(stream);

    if (input->length && h2_session_receive(session, buf_data(input), input->length, err) < 0)
        return -1;
    buf_clear(input);
    return h2_session_produce(session, stream_output(stream), UNSENT_MAX_BYTES, err);
}
