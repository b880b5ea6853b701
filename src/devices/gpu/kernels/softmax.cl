// Softmax, its gradient and cross-entropy. One group takes one row, and its threads take turns along the CLASSES.

#define FOR_CLASSES(c) for (int c = THREAD; c < CLASSES; c += THREADS)
#define ADD_CLASS(name, term) ADD_TO(float, name, term, CLASSES > LONG_SUM * THREADS)

// Declares `top`, the row's largest value, and `total`, the sum of exp(value - top).
#define NORMALIZE(row)                          \
  float top = MINUS_INFINITY;                   \
  FOR_CLASSES(c) top = fmax(top, row[c]);       \
  top = GROUP_MAX(top);                         \
  DECLARE_SUM(float, total);                    \
  FOR_CLASSES(c) ADD_CLASS(total, exp(row[c] - top)); \
  total = GROUP_SUM(total)

#ifdef KERNEL_softmax
KERNEL softmax(IN(float, x), OUT(float, y) SIZES) {
  BIND(x); BIND(y);
  DECLARE_SCRATCH;
  x += GROUP_X * CLASSES;
  NORMALIZE(x);
  FOR_CLASSES(c) y[GROUP_X * CLASSES + c] = exp(x[c] - top) / total;
}
#endif

#ifdef KERNEL_softmax_grad
KERNEL softmax_grad(IN(float, grad), IN(float, y), OUT(float, result) SIZES) {
  BIND(grad); BIND(y); BIND(result);
  DECLARE_SCRATCH;
  const int row = GROUP_X * CLASSES;
  DECLARE_SUM(float, along);
  FOR_CLASSES(c) ADD_CLASS(along, grad[row + c] * y[row + c]);
  along = GROUP_SUM(along);
  FOR_CLASSES(c) result[row + c] = y[row + c] * (grad[row + c] - along);
}
#endif

#ifdef KERNEL_cross_entropy
#define CLASS_WEIGHT(c) (WEIGHTED ? class_weights[c] : 1.0f)
#define TARGET(c) (CLASS_WEIGHT(c) * ((c) == label ? spread + kept : spread))

// Each class's target is `spread`, and the labelled one gets `kept` on top.
KERNEL cross_entropy(IN(float, logits), IN(int, labels), IN(float, class_weights), OUT(float, losses),
                     OUT(float, grad), OUT(float, weights), float spread, float kept, float scale,
                     int ignores, int ignored SIZES) {
  BIND(logits); BIND(labels); BIND(class_weights); BIND(losses); BIND(grad); BIND(weights);
  DECLARE_SCRATCH;
  logits += GROUP_X * CLASSES;
  const int label = labels[GROUP_X];
  const int counts = !ignores || label != ignored;
  NORMALIZE(logits);
  const float log_total = log(total);
  DECLARE_SUM(float, loss);
  DECLARE_SUM(float, mass);
  FOR_CLASSES(c) {
    const float target = TARGET(c);
    if (target != 0.0f) ADD_CLASS(loss, target * (log_total - (logits[c] - top)));
    ADD_CLASS(mass, target);
  }
  loss = GROUP_SUM(loss);
  mass = GROUP_SUM(mass);
  FOR_CLASSES(c) grad[GROUP_X * CLASSES + c] = counts ? (exp(logits[c] - top) / total * mass - TARGET(c)) * scale : 0.0f;
  if (THREAD == 0) {
    const int known = label >= 0 && label < CLASSES;
    losses[GROUP_X] = !counts ? 0.0f : (known ? loss * scale : NOT_A_NUMBER);
    weights[GROUP_X] = counts && known ? CLASS_WEIGHT(label) : 0.0f;
  }
}
#endif
