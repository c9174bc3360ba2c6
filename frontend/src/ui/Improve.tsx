import { useLocation } from "wouter";
import { api } from "../api/client";
import type { Insight } from "../api/schema";
import { Ask, Field, type Values } from "./forms";

export function Limits() {
  return (
    <div className="row">
      <Field label="Limit on model calls" name="calls" type="number" min={0} placeholder="The usual limit" />
      <Field label="Limit on dollars" name="usd" type="number" min={0} step="any" placeholder="The usual limit" />
    </div>
  );
}

export function limitsOf(values: Values) {
  const limit = (name: string) => (values(name) ? Number(values(name)) : null);
  return { max_calls: limit("calls"), max_usd: limit("usd") };
}

/** Starts a search, on an insight or on all the cases, and goes to follow it. */
export function Improve({ insight, className = "primary" }: { insight?: Insight; className?: string }) {
  const [, navigate] = useLocation();
  return (
    <Ask
      className={className}
      label={insight ? "Fix this" : "Improve"}
      title={insight ? "Search for a fix" : "Search for a better version"}
      verb="Start"
      act={(values) =>
        api.POST("/api/improve", {
          body: {
            ...limitsOf(values),
            insight: insight?.id,
            review: !!values("review"),
            dry_run: !!values("dry"),
            refit: !!values("refit"),
          },
        })
      }
      onDone={(job) => navigate(`/jobs/${job.id}`)}
    >
      {insight && <p className="notice text">{insight.title}</p>}
      <p className="quiet">
        {insight
          ? "It makes cases of these runs, and tries changes on them. The best goes live only once it is proven on runs that the search never saw, which may take some of your picks."
          : "It tries candidates on the learn cases, and activates the best one only if it also wins on the held-out cases."}
      </p>
      <Limits />
      <label>
        <input type="checkbox" name="review" /> Let me review it first
      </label>
      <label>
        <input type="checkbox" name="dry" /> Only say what it would cost
      </label>
      {!insight && (
        <label>
          <input type="checkbox" name="refit" /> Refit: also train on the held-out cases, which leaves no test set
        </label>
      )}
    </Ask>
  );
}
