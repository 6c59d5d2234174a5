/* Results to files. The public calls have validated the arguments. */
#ifndef TC_OUTPUT_WRITER_H
#define TC_OUTPUT_WRITER_H

#include <tiercel/output.h>

tiercel_status tc_writer_open(tiercel_writer **opened, const tiercel_writer_options *options,
                              tiercel_error *error);
tiercel_status tc_writer_write(tiercel_writer *writer, const tiercel_result *result,
                               tiercel_error *error);
tiercel_status tc_writer_flush(tiercel_writer *writer, tiercel_error *error);
tiercel_status tc_writer_close(tiercel_writer *writer, tiercel_error *error);

#endif
