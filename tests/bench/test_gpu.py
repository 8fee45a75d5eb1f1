from bench.suites import gpu


def test_a_workload_that_crashes_its_process_costs_no_other_its_row(monkeypatch):
    def isolated(each, job, workloads):
        return {"failed": "crashed"} if "bad" in workloads else {"rows": dict(workloads)}

    monkeypatch.setattr(gpu, "isolated", isolated)
    rows = gpu._each(None, {"first": {"seconds": 1}, "bad": {}, "last": {"seconds": 2}})
    assert rows == {"first": {"seconds": 1}, "bad": {"failed": "crashed"}, "last": {"seconds": 2}}
