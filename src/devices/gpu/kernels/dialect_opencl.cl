// The dialect in OpenCL C 1.2. A kernel is plain C with scalar types, these macros and the float functions that both
// languages have. It declares each tensor with IN or OUT, and passes it to BIND before any use.
#define KERNEL __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
// SHARED declares an array in local memory, and LOCAL qualifies a pointer to it.
#define SHARED __local __attribute__((aligned(16)))
#define LOCAL __local
#define IN(type, name) __global const type *name, ulong name##_offset
#define OUT(type, name) __global type *name, ulong name##_offset
#define BIND(name) name += name##_offset / sizeof(*name)
#define THREAD ((int)get_local_id(0))
#define GROUP_X ((int)get_group_id(0))
#define GROUP_Y ((int)get_group_id(1))
#define GROUP_Z ((int)get_group_id(2))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define UNROLL _Pragma("unroll")
#define UNROLL_BY_4 _Pragma("unroll 4")
#define AS_FLOAT(bits) as_float((uint)(bits))
#define AS_UINT(value) as_uint(value)
typedef long wide;

// A floatv holds LANES floats. It takes the arithmetic operators, comparisons and `?:`, lane by lane.
#if LANES > 1
#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)
#define VECTOR(type) JOIN(type, LANES)
#define LOAD(pointer) VECTOR(vload)(0, pointer)
#define STORE(value, pointer) VECTOR(vstore)(value, 0, pointer)
#define CONVERT(type, value) JOIN(convert_, VECTOR(type))(value)
#endif
