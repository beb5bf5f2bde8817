/* Half a round trip between ranks 0 and 1, in every send mode and form and with several datatypes.
 *
 * A measure is named for its send, such as `issend` or `bsend-init`, with a suffix for a datatype
 * other than bytes, such as `ssend-struct`. `latency` is another name for `send`.
 */
#ifndef BENCH_PING_PONG_H
#define BENCH_PING_PONG_H

void ping_pong_add_measures(void);

#endif
