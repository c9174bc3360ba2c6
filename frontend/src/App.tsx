import { lazy, Suspense, useEffect, useRef, useState } from "react";
import { Link, Route, Switch, useLocation } from "wouter";
import { Refusal } from "./api/client";
import { useLive } from "./api/live";
import { queryClient, refresh, useIdentity } from "./api/queries";
import type { Identity } from "./api/schema";
import { setToken, useToken } from "./api/token";
import icon from "./icon.svg";
import { Button, Empty, Problem, View } from "./ui/basics";
import { Field, Select } from "./ui/forms";
import { useJobs } from "./ui/JobStatus";
import { Access } from "./views/Access";
import { Audit } from "./views/Audit";
import { Cases } from "./views/cases/Cases";
import { Chat } from "./views/chat/Chat";
import { Inbox } from "./views/inbox/Inbox";
import { useInbox } from "./views/inbox/waiting";
import { Job } from "./views/jobs/Job";
import { Jobs } from "./views/jobs/Jobs";
import { Memory } from "./views/memory/Memory";
import { Insight } from "./views/overview/Insight";
import { Overview } from "./views/overview/Overview";
import { Backstory } from "./views/prompts/Backstory";
import { Results } from "./views/results/Results";
import { Run } from "./views/runs/Run";
import { Runs } from "./views/runs/Runs";
import { Tasks } from "./views/tasks/Tasks";
import { Versions } from "./views/versions/Versions";

const Canvas = lazy(() => import("./views/canvas/Canvas"));

const MENU = [
  ["Overview", "Inbox", "Jobs", "Chat"],
  ["Runs", "Canvas", "Tasks"],
  ["Versions", "Backstory", "Memory", "Cases", "Results"],
  ["Audit", "Access"],
];

export function App() {
  const token = useToken();
  useEffect(() => void queryClient.resetQueries(), [token]);
  return token ? <SignedIn /> : <SignIn error={null} />;
}

function SignedIn() {
  const { data, error } = useIdentity();
  if (error instanceof Refusal && [401, 403].includes(error.status)) return <SignIn error={error} />;
  return (data || error) && <Shell identity={data} />;
}

function SignIn({ error }: { error: Error | null }) {
  return (
    <main className="sign-in">
      <form className="card stack" action={(data) => setToken(String(data.get("token")).trim())}>
        <h1>Sign in</h1>
        <p className="quiet">
          Open the link that <code>asi serve</code> printed, or give an operator's token.
        </p>
        <Field label="Token" name="token" type="password" required />
        <Problem error={error} />
        <Button type="submit" className="primary">
          Sign in
        </Button>
      </form>
    </main>
  );
}

function Shell({ identity }: { identity?: Identity }) {
  const isConnected = useLive();
  const main = useRef<HTMLElement>(null);
  return (
    <div className="shell">
      <Menu identity={identity} skip={() => main.current?.focus()} />
      <main ref={main} tabIndex={-1}>
        {!isConnected && (
          <p className="notice warn offline" role="alert">
            The connection is lost, so this page may be out of date. Reconnecting…
          </p>
        )}
        <Suspense>
          <Switch>
            <Route path="/" component={Overview} />
            <Route path="/insights/:id">{({ id }) => <Insight key={id} id={id} />}</Route>
            <Route path="/jobs" component={Jobs} />
            <Route path="/jobs/:id">{({ id }) => <Job key={id} id={id} />}</Route>
            <Route path="/inbox/:item?/:mode?" component={Inbox} />
            <Route path="/chat/:session?" component={Chat} />
            <Route path="/runs" component={Runs} />
            <Route path="/runs/:id">{({ id }) => <Run key={id} id={id} />}</Route>
            <Route path="/canvas" component={Canvas} />
            <Route path="/tasks" component={Tasks} />
            <Route path="/versions" component={Versions} />
            <Route path="/backstory" component={Backstory} />
            <Route path="/memory" component={Memory} />
            <Route path="/cases" component={Cases} />
            <Route path="/results" component={Results} />
            <Route path="/audit" component={Audit} />
            <Route path="/access" component={Access} />
            <View title="Not found">
              <Empty title="There is no such page">Choose one from the menu.</Empty>
            </View>
          </Switch>
        </Suspense>
      </main>
    </div>
  );
}

function Menu({ identity, skip }: { identity?: Identity; skip: () => void }) {
  const [location] = useLocation();
  const running = useJobs().data?.filter((job) => job.status === "running").length ?? 0;
  const counts: Record<string, number> = { Inbox: useInbox().length, Jobs: running };
  const here = location.split("/")[1]?.replace("insights", "") || "overview";
  useEffect(() => () => void (running && refresh()), [running]); // What a job changed may not be in the stream.
  return (
    <nav aria-label="Views">
      <Button className="skip" onClick={skip}>
        Skip the menu
      </Button>
      <div className="brand">
        <img src={icon} alt="" />
        <div>
          <b>{identity?.agent ?? "asi"}</b>
          <div className="quiet">{identity && `Version ${identity.version}`}</div>
        </div>
      </div>
      {MENU.map((group) => (
        <div className="group" key={group[0]}>
          {group.map((name) => (
            <Link
              key={name}
              href={name === "Overview" ? "/" : `/${name.toLowerCase()}`}
              aria-current={here === name.toLowerCase() && "page"}
            >
              {name}
              {!!counts[name] && <span className="count">{counts[name]}</span>}
            </Link>
          ))}
        </div>
      ))}
      <Theme />
    </nav>
  );
}

function Theme() {
  const [theme, setTheme] = useState(() => localStorage.getItem("asi-theme") ?? "system");
  useEffect(() => {
    document.documentElement.dataset.theme = theme;
    localStorage.setItem("asi-theme", theme);
  }, [theme]);
  return (
    <Select
      label="Theme"
      value={theme}
      onPick={setTheme}
      options={{ system: "System", light: "Light", dark: "Dark" }}
    />
  );
}
