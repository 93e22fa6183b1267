// dropout(relu(valid dilated convolution + bias)) and its gradient, channels last, as XLA custom
// calls.
//
// Toom-Cook on the points 0, 1, -1, 2, -2, 1/2, -1/2 and infinity: a tile of 8 input rows gives
// 4 outputs of 5 taps, or 6 outputs of 3 taps, for 8 matrix products in place of 20 or 18.
// build.py compiles this file once for each instruction set.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "xla/ffi/api/c_api.h"

#define UNROLL _Pragma("GCC unroll 12")
#define INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

namespace {

// ROWS x 2 vectors of sums stay in registers.
#if defined(__AVX512F__)
constexpr int LANES = 16, ROWS = 8;
#elif defined(__AVX2__)
constexpr int LANES = 8, ROWS = 6;
#elif defined(__aarch64__)
constexpr int LANES = 4, ROWS = 8;
#else
constexpr int LANES = 4, ROWS = 4;
#endif
constexpr int BLOCK = 48;  // tiles that are transformed, multiplied and stored while in cache
typedef float V __attribute__((vector_size(4 * LANES), aligned(4)));
typedef std::uint32_t Bits __attribute__((vector_size(4 * LANES)));
using Size = std::int64_t;

// ---- Matrix products ----

struct Strided {
  const float* at;
  Size by_row, by_depth;
};

template <bool Add, int R, int N>
INLINE void panel(Strided a, Size rows, Size depth, const V* b, V* out, Size vectors) {
  for (; rows >= R; rows -= R, a.at += R * a.by_row, out += R * vectors) {
    V sum[R][N];
    UNROLL for (int r = 0; r < R; r++)
      UNROLL for (int n = 0; n < N; n++) sum[r][n] = Add ? out[r * vectors + n] : V{};
    for (Size k = 0; k < depth; k++)
      UNROLL for (int r = 0; r < R; r++)
        UNROLL for (int n = 0; n < N; n++)
          sum[r][n] += a.at[r * a.by_row + k * a.by_depth] * b[k * vectors + n];
    UNROLL for (int r = 0; r < R; r++)
      UNROLL for (int n = 0; n < N; n++) out[r * vectors + n] = sum[r][n];
  }
  if constexpr (R > 1) panel<Add, (R > 4 ? 4 : R / 2), N>(a, rows, depth, b, out, vectors);
}

// out[rows][vectors] = a[rows][depth] b[depth][vectors], or += with Add.
template <bool Add>
NOINLINE void product(Strided a, Size rows, Size depth, const V* b, V* out, Size vectors) {
  Size c = 0;
  for (; c + 1 < vectors; c += 2) panel<Add, ROWS, 2>(a, rows, depth, b + c, out + c, vectors);
  if (c < vectors) panel<Add, ROWS, 1>(a, rows, depth, b + c, out + c, vectors);
}

// ---- The transforms. Each has a transpose, which the gradient applies ----

constexpr float POWERS[3][6] = {
    {1, 1, 1, 1, 1, 1}, {1, 2, 4, 8, 16, 32}, {1, .5f, .25f, .125f, .0625f, .03125f}};
constexpr float SCALES[8] = {1, -2.f / 9, -2.f / 9, 1.f / 90, 1.f / 90, 32.f / 45, 32.f / 45, 1};

// The polynomial with coefficients c, at the 8 points.
template <int N>
INLINE void evaluate(const V* c, V* at) {
  at[0] = c[0], at[7] = c[N - 1];
  UNROLL for (int p = 0; p < 3; p++) {
    V part[2] = {c[0], POWERS[p][1] * c[1]};
    UNROLL for (int j = 2; j < N; j++) part[j % 2] += POWERS[p][j] * c[j];
    at[2 * p + 1] = part[0] + part[1], at[2 * p + 2] = part[0] - part[1];
  }
}

template <int N>
INLINE void evaluate_transposed(const V* at, V* c) {
  UNROLL for (int j = 0; j < N; j++) {
    float sign = j % 2 ? -1 : 1;
    c[j] = (at[1] + sign * at[2]) + POWERS[1][j] * (at[3] + sign * at[4]) +
           POWERS[2][j] * (at[5] + sign * at[6]);
  }
  c[0] += at[0], c[N - 1] += at[7];
}

// The coefficients of the polynomial whose values, times SCALES, are `at`.
INLINE void interpolate(const V* at, V* c) {
  V s1 = at[1] + at[2], s2 = at[3] + at[4], s3 = at[5] + at[6];
  V d1 = at[1] - at[2], d2 = at[3] - at[4], d3 = at[5] - at[6];
  c[0] = at[0];
  c[1] = d1 + .5f * d2 + 2.f * d3 - at[7];
  c[2] = s1 + .25f * s2 + 4.f * s3 - 5.25f * at[0];
  c[3] = 5.25f * at[7] - 4.25f * d1 - 2.5f * (d2 + d3);
  c[4] = 5.25f * at[0] - 4.25f * s1 - 1.25f * s2 - 5.f * s3;
  c[5] = d1 + 2.f * d2 + .5f * d3 - 5.25f * at[7];
  c[6] = s1 + s2 + s3 - at[0];
  c[7] = at[7];
}

INLINE void interpolate_transposed(const V* c, V* at) {
  V even[3] = {c[2] + c[6] - 4.25f * c[4], c[6] + .25f * c[2] - 1.25f * c[4],
               c[6] + 4.f * c[2] - 5.f * c[4]};
  V odd[3] = {c[1] + c[5] - 4.25f * c[3], .5f * c[1] - 2.5f * c[3] + 2.f * c[5],
              2.f * c[1] - 2.5f * c[3] + .5f * c[5]};
  at[0] = c[0] - c[6] + 5.25f * (c[4] - c[2]);
  at[7] = c[7] - c[1] + 5.25f * (c[3] - c[5]);
  UNROLL for (int p = 0; p < 3; p++)
    at[2 * p + 1] = even[p] + odd[p], at[2 * p + 2] = even[p] - odd[p];
}

// ---- One layer on one series ----

INLINE V relu(V v) { return v < V{} ? V{} : v; }  // in this order, a NaN stays one

template <int N>
INLINE void load(const V* from, Size stride, V* to, int count = N) {
  UNROLL for (int j = 0; j < N; j++) to[j] = j < count ? from[j * stride] : V{};
}

template <int N>
INLINE void store(const V* from, V* to, Size stride, int count = N) {
  UNROLL for (int j = 0; j < N; j++) if (j < count) to[j * stride] = from[j];
}

struct Layer {
  Size rows, taps, inputs, outputs, dilation;  // rows of y
  const V *x, *kernel, *bias, *dy;
  V *y, *dx, *dkernel, *dbias, *scratch;
  float rate;  // of dropout

  // A dropped output is 0, so it has no gradient either.
  V gradient(V y, V dy) const { return y > V{} ? dy * (1 / (1 - rate)) : V{}; }
  bool is_direct() const { return inputs % 16; }
  Size in() const { return inputs / LANES; }
  Size out() const { return outputs / LANES; }
  // The sizes of one point's plane. The spare vector keeps the 8 planes off one cache set.
  Size u_plane() const { return inputs * out() + 1; }
  Size v_plane() const { return BLOCK * in() + 1; }
  Size m_plane() const { return BLOCK * out() + 1; }
  Size scratch_size() const {
    return is_direct() ? m_plane() : 8 * (v_plane() + m_plane() + 2 * u_plane());
  }
};

// A tile gives the M outputs first, first + dilation, and so on. Tiles go by their first rows.
template <int M>
struct Tiles {
  Size rows, dilation, first = 0, phase = 0;

  // Calls visit(index, first row, outputs that exist) for up to BLOCK tiles, and counts them.
  template <class Visit>
  INLINE int next_block(Visit visit) {
    int t = 0;
    for (; t < BLOCK && first < rows; t++, first++) {
      if (first + (M - 1) * dilation < rows) visit(t, first, M);
      else visit(t, first, int((rows - first - 1) / dilation + 1));
      if (++phase == dilation) phase = 0, first += (M - 1) * dilation;
    }
    return t;
  }
};
#define VISIT [&](int t, Size first, int count) __attribute__((always_inline))

template <int TAPS>
void transform_kernel(const V* kernel, Size vectors, V* u, Size plane) {
  for (Size i = 0; i < vectors; i++) {
    V taps[TAPS], at[8];
    load<TAPS>(kernel + i, vectors, taps);
    evaluate<TAPS>(taps, at);
    UNROLL for (int p = 0; p < 8; p++) u[p * plane + i] = SCALES[p] * at[p];
  }
}

template <int TAPS>
int transform_inputs(const Layer l, Tiles<9 - TAPS> tiles, V* v) {
  return tiles.next_block(VISIT {
    for (Size c = 0; c < l.in(); c++) {
      V rows[8], at[8];
      load<8>(l.x + first * l.in() + c, l.dilation * l.in(), rows, count + TAPS - 1);
      interpolate_transposed(rows, at);
      store<8>(at, v + t * l.in() + c, l.v_plane());
    }
  });
}

// u, v and m are the kernel, the inputs and the outputs at the 8 points, where m = v u.
template <int TAPS>
void forward_toom_cook(const Layer l) {
  constexpr int M = 9 - TAPS;
  V *v = l.scratch, *m = v + 8 * l.v_plane(), *u = m + 8 * l.m_plane();
  transform_kernel<TAPS>(l.kernel, l.inputs * l.out(), u, l.u_plane());
  for (Tiles<M> tiles{l.rows, l.dilation}; int size = transform_inputs<TAPS>(l, tiles, v);) {
    for (int p = 0; p < 8; p++)
      product<false>({(float*)(v + p * l.v_plane()), l.inputs, 1}, size, l.inputs,
                     u + p * l.u_plane(), m + p * l.m_plane(), l.out());
    tiles.next_block(VISIT {
      for (Size c = 0; c < l.out(); c++) {
        V at[8], y[M];
        load<8>(m + t * l.out() + c, l.m_plane(), at);
        at[1] += l.bias[c];  // the point 1 enters every output once
        evaluate_transposed<M>(at, y);
        UNROLL for (int j = 0; j < M; j++) y[j] = relu(y[j]);
        store<M>(y, l.y + first * l.out() + c, l.dilation * l.out(), count);
      }
    });
  }
}

// The kernel as (taps, outputs, inputs).
void swap_channels(const Layer l, float* to) {
  const float* from = (const float*)l.kernel;
  for (Size tap = 0; tap < l.taps; tap++, from += l.inputs * l.outputs, to += l.inputs * l.outputs)
    for (Size i = 0; i < l.inputs; i += 8)
      for (Size o = 0; o < l.outputs; o++)
        UNROLL for (int j = 0; j < 8; j++) to[o * l.inputs + i + j] = from[(i + j) * l.outputs + o];
}

template <int TAPS>
void backward_toom_cook(const Layer l) {
  constexpr int M = 9 - TAPS;
  V *v = l.scratch, *m = v + 8 * l.v_plane(), *u = m + 8 * l.m_plane(), *du = u + 8 * l.u_plane();
  Size weights = l.inputs * l.out();
  swap_channels(l, (float*)du);
  transform_kernel<TAPS>(du, weights, u, l.u_plane());
  std::memset(du, 0, 8 * l.u_plane() * sizeof(V));
  std::memset(l.dx, 0, (TAPS - 1) * l.dilation * l.in() * sizeof(V));
  for (Tiles<M> tiles{l.rows, l.dilation}; int size = transform_inputs<TAPS>(l, tiles, v);) {
    Tiles<M>(tiles).next_block(VISIT {
      for (Size c = 0; c < l.out(); c++) {
        V y[M], dy[M], at[8];
        load<M>(l.y + first * l.out() + c, l.dilation * l.out(), y, count);
        load<M>(l.dy + first * l.out() + c, l.dilation * l.out(), dy, count);
        UNROLL for (int j = 0; j < M; j++) dy[j] = l.gradient(y[j], dy[j]);
        evaluate<M>(dy, at);
        l.dbias[c] += at[1];
        store<8>(at, m + t * l.out() + c, l.m_plane());
      }
    });
    for (int p = 0; p < 8; p++) {  // v's gradient replaces v
      V *vp = v + p * l.v_plane(), *mp = m + p * l.m_plane();
      product<true>({(float*)vp, 1, l.inputs}, l.inputs, size, mp, du + p * l.u_plane(), l.out());
      product<false>({(float*)mp, l.outputs, 1}, size, l.outputs, u + p * l.u_plane(), vp, l.in());
    }
    tiles.next_block(VISIT {
      for (Size c = 0; c < l.in(); c++) {
        V at[8], dx[8], *row = l.dx + first * l.in() + c;
        load<8>(v + t * l.in() + c, l.v_plane(), at);
        interpolate(at, dx);
        // The first rows overlap an earlier tile's last. The others are written for the first time.
        UNROLL for (int j = 0; j < TAPS - 1; j++) dx[j] += row[j * l.dilation * l.in()];
        store<8>(dx, row, l.dilation * l.in(), count + TAPS - 1);
      }
    });
  }
  for (Size i = 0; i < weights; i++) {
    V at[8], taps[TAPS];
    UNROLL for (int p = 0; p < 8; p++) at[p] = SCALES[p] * du[p * l.u_plane() + i];
    evaluate_transposed<TAPS>(at, taps);
    store<TAPS>(taps, l.dkernel + i, weights);
  }
}

// A first layer has any number of inputs but no dilation, so each window is contiguous in x.
void forward_direct(const Layer l) {
  for (Size first = 0; first < l.rows; first += BLOCK) {
    Size size = std::min<Size>(BLOCK, l.rows - first);
    V* y = l.y + first * l.out();
    product<false>({(const float*)l.x + first * l.inputs, l.inputs, 1}, size, l.taps * l.inputs,
                   l.kernel, y, l.out());
    for (Size c = 0; c < l.out(); c++)
      for (Size i = c; i < size * l.out(); i += l.out()) y[i] = relu(y[i] + l.bias[c]);
  }
}

// It leaves dx unwritten: training has no use for the gradient of the series.
void backward_direct(const Layer l) {
  std::memset(l.dkernel, 0, l.taps * l.inputs * l.out() * sizeof(V));
  for (Size first = 0; first < l.rows; first += BLOCK) {
    Size size = std::min<Size>(BLOCK, l.rows - first), start = first * l.out();
    for (Size c = 0; c < l.out(); c++) {
      V sum{};
      for (Size i = c; i < size * l.out(); i += l.out())
        sum += l.scratch[i] = l.gradient(l.y[start + i], l.dy[start + i]);
      l.dbias[c] += sum;
    }
    product<true>({(const float*)l.x + first * l.inputs, 1, l.inputs}, l.taps * l.inputs, size,
                  l.scratch, l.dkernel, l.out());
  }
}

// ---- Dropout, with the very draws of `Dropout` in _network.py ----

template <class T>
struct Pair {
  T a, b;
};
using Key = Pair<std::uint32_t>;

// Threefry-2x32 (Salmon et al. 2011) of the counter (0, count), as JAX applies it.
template <class T>
INLINE Pair<T> threefry(Key key, T count) {
  constexpr int TURNS[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  const std::uint32_t keys[3] = {key.a, key.b, key.a ^ key.b ^ 0x1BD11BDA};
  T a = T{} + key.a, b = count + key.b;
  UNROLL for (std::uint32_t group = 1; group <= 5; group++) {
    UNROLL for (int i = 0; i < 4; i++) {
      int turn = TURNS[(group - 1) % 2 * 4 + i];
      a += b, b = (b << turn | b >> (32 - turn)) ^ a;
    }
    a += keys[group % 3], b += keys[(group + 1) % 3] + group;
  }
  return {a, b};
}

void drop(const Layer l, Key key, std::uint32_t layer) {
  constexpr Size ROWS_A_KEY = 256;
  Key of_layer = threefry(key, layer), of_block{};
  Bits lane;
  for (int i = 0; i < LANES; i++) lane[i] = i;
  for (Size back = 0; back < l.rows; back++) {
    if (back % ROWS_A_KEY == 0) of_block = threefry(of_layer, std::uint32_t(back / ROWS_A_KEY));
    V* y = l.y + (l.rows - 1 - back) * l.out();
    for (Size c = 0; c < l.out(); c++) {
      std::uint32_t first = back % ROWS_A_KEY * l.outputs + c * LANES;
      auto [a, b] = threefry(of_block, lane + first);
      V uniform = (V)((a ^ b) >> 9 | 0x3F800000) - 1;
      y[c] = uniform >= l.rate ? y[c] * (1 / (1 - l.rate)) : V{};
    }
  }
}

// ---- XLA's C interface. convolution.py checks the shapes ----

using Buffer = const XLA_FFI_Buffer*;

// Series `index` of a buffer. Every buffer has the same number of leading axes from vmap, and
// those of size 1 are broadcast against the result's.
V* series(Buffer buffer, Buffer result, int leading, Size index) {
  Size stride = 1, offset = 0;
  for (int axis = buffer->rank - 1; axis >= 0; stride *= buffer->dims[axis--]) {
    if (axis >= leading) continue;
    offset += index % result->dims[axis] % buffer->dims[axis] * stride;
    index /= result->dims[axis];
  }
  return (V*)((float*)buffer->data + offset);
}

// Forward: x, kernel, bias, rate, key, layer -> y.
// Backward: x, kernel, y, rate, dy -> dx, dkernel, dbias.
XLA_FFI_Error* run(XLA_FFI_CallFrame* frame, bool backward) {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    // Only the oldest parts of the interface are used, so a jaxlib older than the headers will do.
    XLA_FFI_Metadata* metadata = ((XLA_FFI_Metadata_Extension*)frame->extension_start)->metadata;
    int minor = std::min(XLA_FFI_API_MINOR, frame->api->api_version.minor_version);
    metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR, minor};
    metadata->traits = 0;
    return nullptr;
  }
  Buffer *args = (Buffer*)frame->args.args, *results = (Buffer*)frame->rets.rets;
  int leading = args[0]->rank - 2;
  Size *kernel = args[1]->dims + leading, rows = (backward ? args[2] : results[0])->dims[leading];
  Layer l{rows, kernel[0], kernel[1], kernel[2], (args[0]->dims[leading] - rows) / (kernel[0] - 1)};
  void* memory = std::malloc(l.scratch_size() * sizeof(V) + 63);
  if (!memory) {
    XLA_FFI_Error_Create_Args error{XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr,
                                    "Out of memory in the native convolution",
                                    XLA_FFI_Error_Code_RESOURCE_EXHAUSTED};
    return frame->api->XLA_FFI_Error_Create(&error);
  }
  l.scratch = (V*)(((std::uintptr_t)memory + 63) / 64 * 64);
  Size count = 1;
  for (int axis = 0; axis < leading; axis++) count *= results[0]->dims[axis];
  for (Size index = 0; index < count; index++) {
    auto of = [&](Buffer buffer) { return series(buffer, results[0], leading, index); };
    l.x = of(args[0]), l.kernel = of(args[1]), l.rate = *(float*)of(args[3]);
    if (backward) {
      l.y = of(args[2]), l.dy = of(args[4]);
      l.dx = of(results[0]), l.dkernel = of(results[1]), l.dbias = of(results[2]);
      std::memset(l.dbias, 0, l.out() * sizeof(V));
      if (l.is_direct()) backward_direct(l);
      else if (l.taps == 3) backward_toom_cook<3>(l);
      else backward_toom_cook<5>(l);
    } else {
      l.bias = of(args[2]), l.y = of(results[0]);
      if (l.is_direct()) forward_direct(l);
      else if (l.taps == 3) forward_toom_cook<3>(l);
      else forward_toom_cook<5>(l);
      if (l.rate > 0) drop(l, *(Key*)of(args[4]), *(std::uint32_t*)of(args[5]));
    }
  }
  std::free(memory);
  return nullptr;
}

}  // namespace

extern "C" {
XLA_FFI_Error* tempgen_forward(XLA_FFI_CallFrame* frame) { return run(frame, false); }
XLA_FFI_Error* tempgen_backward(XLA_FFI_CallFrame* frame) { return run(frame, true); }

// The floats in this CPU's widest vector. It is asked of the portable build, which runs anywhere.
int tempgen_lanes() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return __builtin_cpu_supports("avx512f") ? 16 : 8;
#endif
  return 4;
}
}
