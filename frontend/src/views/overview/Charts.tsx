import { Link } from "wouter";
import type { Overview as Figures } from "../../api/schema";
import { Empty } from "../../ui/basics";
import { Chart } from "../../ui/Chart";
import { dollars, number, percent, seconds } from "../../ui/format";

export function Charts({ figures: { periods, activations, step_seconds } }: { figures: Figures }) {
  if (!periods.length) {
    return (
      <Empty title="No live runs in this period">
        <Link href="/chat">Chat with the agent</Link>, or send runs to <code>POST /api/runs</code>. Quality, cost and
        latency will show here.
      </Empty>
    );
  }
  const common = { periods, activations, stepSeconds: step_seconds };
  const isPriced = periods.some((period) => period.usd);
  return (
    <div className="columns">
      <Chart
        {...common}
        title="Rating"
        value={(period) => period.rating}
        format={percent}
        highest={1}
        absent="No run has been rated"
      />
      <Chart
        {...common}
        title="Runs that completed"
        value={({ runs, failed }) => (runs ? 1 - failed / runs : null)}
        format={percent}
        highest={1}
      />
      <Chart
        {...common}
        title={isPriced ? "Cost per run" : "Tokens per run"}
        value={(period) => (isPriced ? period.usd : period.tokens)}
        format={isPriced ? dollars : number}
      />
      <Chart {...common} title="Mean latency" value={(period) => period.seconds} format={seconds} />
    </div>
  );
}
