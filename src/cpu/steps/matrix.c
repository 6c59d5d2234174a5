#include "cpu/steps/matrix.h"

#include <dnnl.h>

/* From OpenMP, whose header only some compilers have. The setting belongs to the calling thread. */
int omp_get_max_threads(void);
void omp_set_num_threads(int count);

bool tc_multiply(const tc_matrix_product *product) {
    const tc_matrix *left = &product->left, *right = &product->right;
    const int threads = omp_get_max_threads();
    omp_set_num_threads(1); /* or oneDNN would start a team of its own inside each of our tasks */
    const dnnl_status_t status =
        dnnl_sgemm(left->transposed ? 'T' : 'N', right->transposed ? 'T' : 'N', product->rows,
                   product->columns, product->depth, product->scale, left->data, left->pitch,
                   right->data, right->pitch, 0.0f, product->result.data, product->result.pitch);
    omp_set_num_threads(threads);
    return status == dnnl_success;
}
