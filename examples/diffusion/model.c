// Heat on a ring. Usage: model CELLS STEPS DIFFUSIVITY; reads initial.bin and writes final.bin.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank, ranks;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int cells = atoi(argv[1]), steps = atoi(argv[2]);
  const double diffusivity = atof(argv[3]);
  double* heat = calloc(cells, sizeof(double));
  double* mine = calloc(cells, sizeof(double));

  FILE* file = fopen("initial.bin", "rb");
  if (!file || fread(heat, sizeof(double), cells, file) != (size_t)cells) {
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  fclose(file);

  // Each rank advances its own cells and leaves the others zero, so the sum is the whole ring.
  for (int step = 0; step < steps; ++step) {
    for (int cell = rank; cell < cells; cell += ranks) {
      const double neighbours = heat[(cell + cells - 1) % cells] + heat[(cell + 1) % cells];
      mine[cell] = heat[cell] + diffusivity * (neighbours - 2 * heat[cell]);
    }
    MPI_Allreduce(mine, heat, cells, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }

  if (rank == 0) {
    printf("%d steps on %d ranks\n", steps, ranks);
    file = fopen("final.bin", "wb");
    if (!file || fwrite(heat, sizeof(double), cells, file) != (size_t)cells || fclose(file) != 0) {
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
  }
  return MPI_Finalize();
}
