import { Empty, Loaded, View } from "../../ui/basics";
import { Improve } from "../../ui/Improve";
import { JobStatus, useJobs } from "../../ui/JobStatus";

export function Jobs() {
  return (
    <View
      title="Jobs"
      about="The latest searches, tests and automatic cycles. They carry on when you close the page or restart the server."
      actions={<Improve />}
    >
      <Loaded query={useJobs()}>
        {(jobs) =>
          jobs.length ? (
            jobs.map((job) => <JobStatus key={job.id} job={job} />)
          ) : (
            <Empty title="No jobs yet">Choose Improve to search for a better version, and follow it here.</Empty>
          )
        }
      </Loaded>
    </View>
  );
}
