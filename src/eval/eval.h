/* An evaluation: labels, and how the results added so far fared against them. */
#ifndef TC_EVAL_EVAL_H
#define TC_EVAL_EVAL_H

#include <tiercel/eval.h>

#include "base/error.h"

/* These are the public calls of the same names, with their arguments checked. */
tiercel_status tc_eval_open(tiercel_eval **eval, const char *labels_path, tc_notifier notifier,
                            tiercel_error *error);
tiercel_status tc_eval_add(tiercel_eval *eval, const tiercel_result *result, tiercel_error *error);
tiercel_status tc_eval_get_report(tiercel_eval *eval, const tiercel_eval_report **report,
                                  tiercel_error *error);
void tc_eval_close(tiercel_eval *eval);

#endif
