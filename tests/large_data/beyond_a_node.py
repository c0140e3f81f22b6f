"""A step whose array is larger than the memory that it has booked on all its nodes together."""

import json

import dask.array as da
import xarray as xr

import watchbill as wb


def temperature():
    values = da.random.default_rng(7).random((120, 1 << 20), chunks=(1, -1))  # 960 MiB
    return xr.DataArray(values, dims=("time", "cell"))


def variance(field):
    return ((field - field.mean("cell")) ** 2).mean("time")


class Variance(wb.Step):
    def run_with_pool(self, pool):
        from distributed import wait

        with pool.dask() as client:
            field = temperature().persist()
            wait(field)
            variance(field).compute().to_netcdf(self.work_path("variance.nc"))
            workers = client.run(
                lambda dask_worker: {
                    "node": wb.here().node,
                    "limit": dask_worker.memory_manager.memory_limit,
                    "spilled": dask_worker.data.spilled_total.memory,
                    "directory": dask_worker.local_directory,
                }
            )
        self.work_path("workers.json").write_text(json.dumps(list(workers.values())))


ocean = wb.Component("ocean")
task = wb.Task(ocean, "large")
task.add_step(Variance(ocean, "variance", workers=2, cores_per_worker=3, memory="900MiB"))
ocean.add_task(task)
