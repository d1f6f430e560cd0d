// How the kernels that read images share out the points. Each team of threads walks down a few rows
// of points, since the next row mostly needs the same pixels.
#pragma once

#include "kernels/grid/channels.cuh"
#include "kernels/grid/taps.cuh"

namespace jaxops::grid {

constexpr int kWalkThreads = 128;
constexpr int kMostRows = 4;

template <class Real>
struct Walk {
  Geometry<Real> geometry;
  Team team;
  Strides pixel_strides, point_strides;
  int images;
  uint32_t points;  // Of one image. They are taken as rows, and those as bands.
  FastDivisor row_length, bands;
  int band_rows;
  bool looks_ahead;
  LaunchShape shape;
};

template <class Real>
Walk<Real> plan_walk(const Problem& problem, const void* images, const void* samples) {
  constexpr int kEnoughThreads = 1 << 20;
  const int64_t points = problem.points(), all = problem.batch * points;
  Walk<Real> walk{geometry_of<Real>(problem),
                  team_for(problem, all, scalars_held(problem.window()), images, samples),
                  strides_of(problem, problem.pixels()), strides_of(problem, points)};
  walk.images = problem.batch;
  walk.points = points;
  const int lanes = walk.team.lanes();
  const int most_rows = std::clamp<int64_t>(all * lanes / kEnoughThreads, 1, kMostRows);
  // The grid's own rows, in whole warps, unless they are too short for that or too few.
  const int64_t wanted = std::max<int64_t>(problem.point_lengths[0], kWalkThreads / lanes);
  const int64_t row = std::min(wanted, ceil_div(points, 8 * most_rows));
  const int64_t row_length = row * lanes >= kWarp ? round_up(row, kWarp / lanes) : points;
  const int64_t rows = ceil_div(points, row_length);
  walk.band_rows = even_part(rows, most_rows);
  walk.looks_ahead = problem.channels_first && problem.channels <= 4 && walk.band_rows == kMostRows;
  walk.row_length = FastDivisor(row_length);
  walk.bands = FastDivisor(ceil_div(rows, walk.band_rows));
  const int64_t columns = problem.batch * walk.bands.value() * row_length;
  walk.shape = {ceil_div(columns * lanes, kWalkThreads), kWalkThreads, 0};
  return walk;
}

// A thread's column of points in one image.
template <class Real, int kRank>
class Column {
 public:
  __device__ explicit Column(const Walk<Real>& walk) : walk_(walk) {
    const int log_lanes = walk.team.log_lanes;
    const int index = blockIdx.x * (kWalkThreads >> log_lanes) + (threadIdx.x >> log_lanes);
    const auto [bands, column] = walk.row_length.divide(index);
    const auto [image, band] = walk.bands.divide(bands);
    image_ = min(image, walk.images - 1);
    top_ = image == image_ ? band * walk.band_rows * uint32_t(walk.row_length.value()) + column
                           : walk.points;
  }

  template <class T>
  __device__ T* image_in(T* array, int64_t stride) const {
    return pinned(array + image_ * stride);
  }

  // A few planes keep too few bytes in flight, so this fetches the later rows' pixels into L2. One
  // lane in 8 stands for a sector of each plane, and a rough position will do.
  template <class T>
  __device__ void look_ahead(const T* image) const {
    if (!walk_.looks_ahead) return;
    const Real* const grid = image_in(walk_.geometry.grid, int64_t{walk_.points} * kRank);
    Point<Real, kRank> points[kMostRows];
#pragma unroll
    for (int row = 1; row < kMostRows; ++row)
      points[row] =
          load_point<kRank>(grid, min(top_ + row * walk_.row_length.value(), walk_.points - 1));
    constexpr uint32_t kNear = 8;
    const uint32_t channel = threadIdx.x % 8;
    const T* const plane = image + uint64_t{channel} * walk_.pixel_strides.channel;
#pragma unroll
    for (int row = 1; row < kMostRows; ++row) {
      uint32_t pixel = 0;
#pragma unroll
      for (int i = kRank - 1; i >= 0; --i) {
        const Axis<Real>& axis = walk_.geometry.axes[i];
        const uint32_t place = fma(points[row].at[i], axis.scale, axis.centre + 1);
        pixel = pixel * axis.length + min(place, axis.length - 1u);
      }
      // Scattered points would only fetch sectors that nobody reads.
      const uint32_t apart = pixel - from_lane(pixel, threadIdx.x % kWarp ^ 1);
      const bool is_close = apart + kNear < 2 * kNear;
      if (is_close && channel < walk_.team.channels)
        prefetch(item_at(plane, pixel, walk_.pixel_strides));
    }
  }

  // Calls `visit(point, index, exists)` with whole warps. Past the last point, that one repeats.
  template <class Visit>
  __device__ void for_each_point(Visit visit) const {
    const Real* const grid = image_in(walk_.geometry.grid, int64_t{walk_.points} * kRank);
    const uint32_t last = walk_.points - 1;
    uint32_t index = top_;
    auto next = load_point<kRank>(grid, min(index, last));
#pragma unroll 1
    for (int rows = walk_.band_rows; rows > 0; --rows) {
      const auto point = next;
      const uint32_t own = index;
      index += walk_.row_length.value();
      if (rows > 1) next = load_point<kRank>(grid, min(index, last));
      visit(point, min(own, last), own <= last);
    }
  }

 private:
  const Walk<Real>& walk_;
  int image_;
  uint32_t top_;
};

}  // namespace jaxops::grid
