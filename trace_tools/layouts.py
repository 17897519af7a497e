"""The published tables that dcsim knows, one entry each. The first that fits a file is its own."""

from dataclasses import replace

from trace_tools import layout_rules as rules
from trace_tools.tables.layout import Content, Join, Layout, cells_like, on_grid
from trace_tools.tables.shape import Shape

BASE64 = "[A-Za-z0-9+/]{40,}=*"
UNNAMED = "(?!)"  # as `files`: the name of such a file says nothing
HEX = "[0-9a-f]{24}"
TASK_SPANS = (
    "A task's times take in its waiting and all waves of its instances, so this table overstates "
    "the work several times and can't be replayed as recorded. For the true times, give "
    "batch_instance along with it."
)
GOOGLE_SHARES = "Google's CPU is a share of its largest machine, which counts here as one core."


def _is_swf(shape: Shape) -> bool:
    """Some logs add a 19th field, but an index before the 18 runs along with the job's number."""
    ahead = {int(b) - int(a) for a, b, *_ in shape.rows if a.isdecimal() and b.isdecimal()}
    return cells_like(10, "-1|[0-5]")(shape) and not (shape.width > 18 and ahead <= {0, 1})


# fmt: off
TASKS_2017 = Layout(
    "Alibaba's 2017", "batch_task", "alibaba-2017", "jobs",
    "create_timestamp,modify_timestamp,job_id,task_id,instance_num,status,plan_cpu,plan_mem",
    telltale=r"taskcreatetime|\bplancpu\b.* taskid\b", kinds="n{5}t[n-]{2}",
    columns={
        "arrival": "createtimestamp taskcreatetime", "end": "modifytimestamp taskendtime",
        "cpu": "plancpu numberofcpus.*", "instances": "instancenum numberofinstances",
        "id": "jobid+taskid", "key": "jobid+taskid",
    },
    units={"time": "s", "cpu": "percent"},
    rule=rules.zero_is_no_end, mark="task_spans", note=TASK_SPANS,
)
TASKS_2018 = replace(
    TASKS_2017, source="Alibaba's 2018", format="alibaba-2018",
    fields="task_name,instance_num,job_name,task_type,status,start_time,end_time,plan_cpu,plan_mem",
    telltale="plancpu", kinds="tntntnn[n-]{2}",
    columns={
        "arrival": "starttime", "end": "endtime", "cpu": "plancpu", "instances": "inst(ance)?num",
        "id": "jobname+taskname", "key": "jobname+taskname",
    },
)
PAI_JOBS = Layout(
    "Alibaba's 2020", "pai_job_table", "alibaba-2020", None,
    "job_name,inst_id,user,status,start_time,end_time",
    telltale="^endtime instid jobname starttime status user$",
    kinds="ttttn[n-]", fits=cells_like(0, HEX),
    columns={"key": "jobname", "arrival": "starttime"}, units={"time": "s"},
)
NODES_2021 = Layout(
    "Alibaba's 2021", "node", "alibaba-2021", "usage",
    "timestamp,nodeid,node_cpu_usage,node_memory_usage",
    telltale=r"\bnodecpuusage\b", kinds="ntn[n-]", fits=on_grid(30_000),
    files=r"node(metrics)?(update)?",
    columns={
        "time": "timestamp", "machine": "nodeid", "cpu": "nodecpuusage cpuutilization",
        "memory": "nodememoryusage memoryutilization",
    },
    units={"time": "ms", "cpu": "fraction", "memory": "fraction"},
)

LAYOUTS = (
    # Jobs
    Layout(
        "a Standard Workload Format", "job", "swf", "jobs",
        "job,submit,wait,run time,processors,CPU time,used memory,requested processors,"
        "requested time,requested memory,status,user,group,program,queue,partition,"
        "preceding job,think time",
        kinds="n{18,19}", fits=_is_swf, files=UNNAMED,
        columns={
            "id": "job", "arrival": "submit", "duration": "runtime", "cpu": "processors",
            "estimate": "requestedtime", "memory": "requestedmemory",
            "asked_cpu": "requestedprocessors",
        },
        units={"time": "s", "duration": "s", "estimate": "s", "cpu": "cores", "memory": "kib"},
        rule=rules.swf,
    ),
    Layout(
        "Slurm's", "sacct", "slurm", "jobs",
        # The order in which XDMoD asks for them
        "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,"
        "Elapsed,ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,"
        "JobName",
        telltale=r"\b(alloccpus|alloctres|reqtres|jobidraw|elapsedraw)\b"
        r"|(?=.*\bjobid\b)(?=.*\b(ncpus|reqcpus)\b)(?=.*\b(elapsed|nnodes|timelimit|state)\b)"
        r".*\b(submit|start)\b",
        kinds=".{10}d[d-]{3}tttnnn.{6}", files=UNNAMED,
        columns={
            "id": "jobid jobidraw+cluster", "step": "jobid jobidraw", "arrival": "submit",
            "start": "start", "end": "end", "duration": "elapsed elapsedraw",
            "cpu": "alloccpus ncpus reqcpus", "nodes": "nnodes allocnodes",
            "estimate": "timelimit timelimitraw", "tres": "alloctres allocgres",
            "asked_tres": "reqtres reqgres", "asked_memory": "reqmem", "class": "qos",
        },
        units={"time": "s", "duration": "s", "estimate": "m", "cpu": "cores"},
        suffixes={"cpu": rules.SLURM_COUNTS, "nodes": rules.SLURM_COUNTS},
        rule=rules.slurm,
    ),
    Layout(
        "NREL's", "Eagle job", "nrel", "jobs",
        "job_id,mem_req",  # the jobs of an array share an id, and the memory has no stated unit
        telltale=r"\bprocessorsreq\b.* wallclockreq\b",
        columns={
            "arrival": "submittime", "duration": "runtime", "cpu": "processorsreq",
            "nodes": "nodesreq", "gpus": "gpusreq", "estimate": "wallclockreq", "class": "qos",
        },
        units={"time": "s", "duration": "s", "estimate": "s", "cpu": "cores"},
        rule=rules.slurm,
    ),
    Layout(
        "Alibaba's 2020", "pai_task_table", "alibaba-2020", "jobs",
        "job_name,task_name,inst_num,status,start_time,end_time,plan_cpu,plan_mem,plan_gpu,gpu_type",
        telltale=r"\bplangpu\b", kinds="ttntn[n-]{4}[t-]",
        columns={
            "id": "jobname+taskname", "key": "jobname", "start": "starttime", "end": "endtime",
            "cpu": "plancpu", "instances": "instnum", "memory": "planmem", "gpus": "plangpu",
        },
        units={"time": "s", "cpu": "percent", "memory": "gib", "gpus": "percent"},
        rule=rules.only_runs, join=Join(PAI_JOBS, ("arrival",), required=False),
    ),
    Layout(
        "Alibaba's 2023", "pod list", "alibaba-2023", "jobs",
        telltale=r"\bcpumilli\b.* gpumilli\b.* numgpu\b", files=r"openb_pod_list\w*",
        columns={
            "id": "name", "arrival": "creationtime", "start": "scheduledtime",
            "end": "deletiontime", "cpu": "cpumilli", "memory": "memorymib", "gpus": "numgpu",
            "gpu_share": "gpumilli", "gpu_models": "gpuspec", "class": "qos",
        },
        units={"time": "s"}, rule=rules.only_runs,
    ),
    Layout(
        "Alibaba's 2025", "DLRM", "alibaba-2025", "jobs", "max_instance_per_node",
        telltale=r"\binstancesn\b.* rdmarequest\b", files="disaggregated_DLRM_trace",
        columns={
            "id": "instancesn", "arrival": "creationtime", "start": "scheduledtime",
            "end": "deletiontime", "cpu": "cpurequest", "memory": "memoryrequest",
            "gpus": "gpurequest",
        },
        units={"time": "s", "cpu": "cores", "memory": "gib"}, rule=rules.dlrm,
        note=f"An empty time is outside the trace's window, from 0 to {rules.DLRM_WINDOW_END_S:,} "
        "s, so such an instance is cut to the window.",
    ),
    Layout(
        "Google's 2011", "task_events", "google-2011", "jobs",
        "time,missing info,job ID,task index,machine ID,event type,user,scheduling class,priority,"
        "CPU request,memory request,disk space request,different machines restriction",
        telltale=r"\beventtype\b.* schedulingclass\b.* taskindex\b",
        kinds="n[n-]nn[n-]n[t-]nn[n-]{4}",
        columns={
            "key": "jobid+taskindex", "arrival": "time timestamp", "event": "eventtype",
            "cpu": "cpurequest", "priority": "priority",
        },
        units={"time": "us", "cpu": "cores"},
        rule=rules.google_runs, in_order=True, zero_cpu=True, note=GOOGLE_SHARES,
    ),
    Layout(
        "Azure's", "vmtable", "azure", "jobs",
        "vm id,subscription id,deployment id,vm created,vm deleted,max cpu,avg cpu,p95 max cpu,"
        "vm category,vm core count,vm memory",
        telltale=r"\bvmcreated\b.* vmdeleted\b", kinds="tttn{5}[t-]nn", fits=cells_like(0, BASE64),
        columns={
            "id": "vmid", "arrival": "vmcreated", "end": "vmdeleted", "cpu": "vmcorecount.*",
            "memory": "vmmemory.*", "class": "vmcategory",
        },
        units={"time": "s", "cpu": "cores", "memory": "gib"}, rule=rules.azure_vms,
        note="A size that Azure gives as a bound, such as >24 cores, counts as that bound.",
    ),
    TASKS_2017,
    TASKS_2018,
    Layout(
        "Alibaba's 2017", "batch_instance", "alibaba-2017", "jobs",
        "start_timestamp,end_timestamp,job_id,task_id,machine_id,status,seq_no,total_seq_no,"
        "real_cpu_max,real_cpu_avg,real_mem_max,real_mem_avg",
        telltale=r"\btaskid\b.* totalseq", kinds="n{5}tnn[n-]{4}",
        columns={"arrival": "starttimestamp", "end": "endtimestamp", "key": "jobid+taskid"},
        units={"time": "s"},
        rule=rules.instance_runs, join=Join(TASKS_2017, ("cpu",), required=True),
    ),
    Layout(
        "Alibaba's 2018", "batch_instance", "alibaba-2018", "jobs",
        "instance_name,task_name,job_name,task_type,status,start_time,end_time,machine_id,seq_no,"
        "total_seq_no,cpu_avg,cpu_max,mem_avg,mem_max",
        telltale="totalseqno", kinds="tttntnnt[n-]{6}",
        columns={"arrival": "starttime", "end": "endtime", "key": "jobname+taskname"},
        units={"time": "s"},
        rule=rules.instance_runs, join=Join(TASKS_2018, ("cpu",), required=True),
    ),
    # Tables that are only named, or joined
    PAI_JOBS,
    Layout("Alibaba's 2020", "pai_instance_table", telltale=r"\binstname\b.* workername\b"),
    Layout("Alibaba's 2020", "pai_sensor_table", telltale="gpuwrkutil"),
    Layout("Alibaba's 2020", "pai_group_tag_table", telltale="gputypespec"),
    Layout("Alibaba's 2020", "pai_machine_metric", telltale="machinecpuiowait"),
    Layout("Alibaba's 2017", "container_event", telltale="cpuidofallocated", kinds="ntn{5}t-"),
    Layout("Alibaba's 2018", "container_usage", telltale="containerid", kinds="ttn{2}[n-]{7}"),
    Layout("Alibaba's 2018", "container_meta", kinds="ttntt[n-]{3}"),
    Layout(
        "Alibaba's 2017", "container_usage",
        telltale="onlineinstanceid", kinds="n{4}[n-]{8}", fits=on_grid(300),
    ),
    Layout(
        "Alibaba's 2021 or 2022", "microservices",
        telltale=r"\b(msinstanceid|msname)\b|\brpcid\b.* traceid\b",
        files=r"(ms(resource|metrics|rtqps|rtmcr)|(ms)?callgraph|mcrrt)(update)?",
    ),
    Layout("Google's 2011", "job_events", kinds="n[n-]nntntt", fits=cells_like(4, BASE64)),
    Layout("Google's 2011", "task_usage"),
    Layout("Google's 2011", "task_constraints"),
    Layout("Google's 2011", "machine_attributes"),
    # Machines
    Layout(
        "Alibaba's 2018", "machine_meta", "alibaba-2018", "inventory",
        "machine_id,time_stamp,failure_domain_1,failure_domain_2,cpu_num,mem_size,status",
        telltale="failuredomain1|disasterlevel1", kinds="tn[nt]{2}nnt",
        columns={"machine": "machineid", "cores": "cpunum"},
    ),
    Layout(
        "Alibaba's 2017", "server_event", "alibaba-2017", "inventory",
        "timestamp,machine id,event type,event detail,number of cpus,normalized memory,"
        "normalized disk space",
        telltale="eventdetail", kinds="nnt[t-][n-]{3}",
        columns={"machine": "machineid", "event": "eventtype", "cores": "numberofcpus"},
        rule=rules.machines_added,
    ),
    Layout(
        "Alibaba's 2020", "pai_machine_spec", "alibaba-2020", "inventory",
        "machine,gpu_type,cap_cpu,cap_mem,cap_gpu",
        telltale=r"\bcapcpu capgpu\b", kinds="ttnnn", fits=cells_like(0, HEX),
        columns={
            "machine": "machine", "gpu_model": "gputype", "cores": "capcpu", "memory": "capmem",
            "gpus": "capgpu",
        },
        units={"memory": "gib"},
    ),
    Layout(
        "Alibaba's 2023", "node list", "alibaba-2023", "inventory",
        telltale=r"\bcpumilli\b.* model\b.* sn\b", files=r"openb_node_list\w*",
        columns={
            "machine": "sn", "cores": "cpumilli", "memory": "memorymib", "gpus": "gpu",
            "gpu_model": "model",
        },
    ),
    Layout(
        "Google's 2011", "machine_events", "google-2011", "inventory",
        "time,machine ID,event type,platform ID,CPUs,memory",
        telltale=r"\beventtype\b.* platformid\b", kinds="nnnt[n-]{2}", fits=cells_like(3, BASE64),
        columns={"time": "time timestamp", "machine": "machineid", "cores": "cpus?"},
        rule=rules.machines_at_the_start, note=GOOGLE_SHARES,
    ),
    # Usage
    Layout(
        "Alibaba's 2018", "machine_usage", "alibaba-2018", "usage",
        "machine_id,time_stamp,cpu_util_percent,mem_util_percent,mem_gps,mkpi,net_in,net_out,"
        "disk_io_percent",
        telltale="cpuutilp(er|re)cent", kinds="t[nd]n[n-]{6}",
        columns={
            "machine": "machineid", "time": "timestamp", "cpu": "cpuutilp(er|re)cent",
            "memory": "memutilp(er|re)cent",
        },
        units={"time": "s", "cpu": "percent"},
    ),
    Layout(
        "Alibaba's 2017", "server_usage", "alibaba-2017", "usage",
        "timestamp,machine id,cpu,memory,disk,load1,load5,load15",
        telltale="usedpercentofcpus", kinds="n{3}[n-]{5}", fits=on_grid(300),
        columns={
            "time": "timestamp", "machine": "machineid", "cpu": "cpu usedpercentofcpus%?",
            "memory": "memory usedpercentofmemory%?",
        },
        units={"time": "s", "cpu": "percent", "memory": "percent"},
    ),
    replace(
        NODES_2021, source="Alibaba's 2022", format="alibaba-2022",
        telltale=r"\bcpuutilization\b.* nodeid\b",
        fits=lambda shape: on_grid(30_000)(shape) and cells_like(1, r"NODE_\d+")(shape),
        mark="normalised",
        note="This trace's CPU is normalised from its least to its greatest value, so it is no "
        "share of a machine, and `dcsim capacity` refuses it.",
    ),
    NODES_2021,
    Layout(
        "Azure's", "vm_cpu_readings", "azure", "usage", "timestamp,vm id,min cpu,max cpu,avg cpu",
        telltale="^avgcpu maxcpu mincpu timestamp vmid$",
        kinds="ntnnn", fits=cells_like(1, BASE64), files=r"vm_cpu_readings[-\w]*",
        columns={"time": "timestamp", "machine": "vmid", "cpu": "avgcpu"},
        units={"time": "s", "cpu": "percent"},
    ),
    Layout(
        "PlanetLab's", "one-day", "planetlab", "usage", "cpu",
        kinds="n", files=UNNAMED,
        fits=lambda shape: len(shape.rows) == 288 and cells_like(0, "[0-9]{1,3}")(shape),
        columns={"cpu": "cpu"}, units={"cpu": "percent"}, step_s=300,
    ),
    Layout(
        "a Prometheus", "range", holds="usage", telltale=r"\bprometheustime\b", files=UNNAMED,
        columns={
            "time": "prometheustime",
            "cpu": "value .*cpu .*cpu.*(util|usage|percent|pct|ratio|busy|idle|rate).*",
        },
        units={"time": "s"},
    ),
    # Prices and carbon
    Layout(
        "Electricity Maps'", "carbon", holds="signal", files=UNNAMED,
        telltale=r"carbonintensity\w*direct.* carbonintensity\w*(lca|lifecycle)",
        columns={"time": "datetimeutc", "value": r"carbonintensity\w*(lca|lifecycle)"},
    ),
    Layout(
        "ENTSO-E's", "price", holds="signal", telltale=r"\bdayaheadprice.* mtu", files=UNNAMED,
        columns={"time": "mtu.*", "value": "dayaheadprice.*"}, date_order="dmy", spare_names=1,
    ),
)
# fmt: on


def formats(content: Content) -> dict[str, Layout]:
    """Return the first layout of this content under each name that `--format` takes."""
    named = {one.format: one for one in LAYOUTS[::-1] if one.holds == content and one.format}
    return dict(sorted(named.items()))


def named_like(table: str) -> list[Layout]:
    """Return the layouts whose official files have this name."""
    return [one for one in LAYOUTS if one.names_file(table)]


def recognise(shape: Shape) -> Layout | None:
    return next((one for one in LAYOUTS if one.recognises(shape)), None)
