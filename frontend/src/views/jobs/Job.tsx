import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { api, unwrap } from "../../api/client";
import { Loaded, Message, View } from "../../ui/basics";
import { JobStatus, POLL_MS } from "../../ui/JobStatus";
import { Candidates } from "./Candidates";

export function Job({ id }: { id: string }) {
  const query = useQuery({
    queryKey: ["job", id],
    queryFn: () => unwrap(api.GET("/api/jobs/{job_id}", { params: { path: { job_id: id } } })),
    refetchInterval: ({ state }) => state.data?.status === "running" && POLL_MS,
  });
  const insight = query.data?.insight_id;
  return (
    <View
      title="Job"
      actions={
        <>
          {insight && (
            <Link className="button" href={`/insights/${insight}`}>
              The insight
            </Link>
          )}
          <Link className="button" href="/jobs">
            All jobs
          </Link>
        </>
      }
    >
      <Loaded query={query}>
        {(job) => (
          <>
            <JobStatus job={job} alone />
            {!!job.candidates?.length && <Candidates candidates={job.candidates} />}
            {job.kind !== "cycle" && !!job.notes?.length && (
              <details className="card">
                <summary>
                  <h2>Notes on the way ({job.notes.length})</h2>
                </summary>
                <ul className="plain">
                  {job.notes.map((note, at) => (
                    <li key={at} className="text">
                      <Message text={note} />
                    </li>
                  ))}
                </ul>
              </details>
            )}
          </>
        )}
      </Loaded>
    </View>
  );
}
