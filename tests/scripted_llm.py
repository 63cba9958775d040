"""A scripted LLM that reads our prompts and answers them from a graph."""

import json
import re
import zlib

from causal_tasks.llm.chat import Reply


def knowing(graph):
    """A function from a prompt to the right reply."""
    arrows = set(graph.arrows)

    def answer(prompt):
        listed = [json.loads(name) for name in re.findall(r'(?m)^- ("(?:[^"\\]|\\.)*")', prompt)]
        edges = [{"cause": a, "effect": b} for a, b in sorted(arrows) if not listed or {a, b} <= set(listed)]
        if asked := re.search(r"Does (\w+) directly cause (\w+)\?", prompt):
            return json.dumps({"is_cause": asked.groups() in arrows})
        if "published causal graph" in prompt:
            return json.dumps({"nodes": graph.nodes, "edges": edges})
        if "one of these two" in prompt:
            return json.dumps({"reason": "So.", "answer": " -> ".join(edges[0].values()) if edges else "none"})
        if "caused by none" in prompt:
            return json.dumps({"roots": [node for node, parents in graph.parents().items() if not parents]})
        if asked := re.search(r'Which variables does (".*") directly cause', prompt):
            return json.dumps({"effects": [b for a, b in sorted(arrows) if a == json.loads(asked[1])]})
        return json.dumps({"edges": edges})

    return answer


def changes(*written):
    """The global phase's reply, from texts such as "add a b"."""
    listed = [dict(zip(("action", "cause", "effect"), text.split(), strict=True)) for text in written]
    return json.dumps({"changes": [change | {"reason": f"Because of {change['cause']}."} for change in listed]})


def agent_script(revisions=(), shares=lambda a, b, prompt: (0, 0), confounders=()):
    """Answers an agent's prompts: the global phase from `revisions`, and a pair from the `shares` of its directions."""

    def answer(prompt):
        if "Write a note" in prompt:
            return json.dumps({"note": f"NOTE {zlib.crc32(prompt.encode())}"})
        if "Share 100 points" in prompt:
            forwards, backwards = shares(*map(json.loads, re.findall(r'(?m)^- ("(?:[^"\\]|\\.)*")', prompt)), prompt)
            keys = ("keep", "flip", "remove") if '"keep"' in prompt else ("forwards", "backwards", "none")
            points = dict(zip(keys, (forwards, backwards, 100 - forwards - backwards), strict=True))
            return json.dumps({"reason": "It is known.", **points, "confounders": list(confounders)})
        if "one of these two" in prompt:
            a, b = map(json.loads, re.findall(r'(?m)^- ("(?:[^"\\]|\\.)*")', prompt))
            forwards, backwards = shares(a, b, prompt)
            points = {"none": 100 - forwards - backwards, f"{a} -> {b}": forwards, f"{b} -> {a}": backwards}
            return json.dumps({"reason": "It is known.", "answer": max(points, key=points.get)})
        number = int(found[1]) if (found := re.search(r"This is revision (\d+)", prompt)) else 0
        return revisions[number] if number < len(revisions) else changes()

    return answer


class ScriptedChat:
    """`answer` turns a prompt into text or a `Reply`."""

    def __init__(self, answer):
        self._answer = answer
        self.requests = []

    @property
    def prompts(self):
        return [request.messages[-1]["content"] for request in self.requests]

    def __call__(self, requests):
        self.requests += requests
        replies = [self._answer(request.messages[-1]["content"]) for request in requests]
        return [reply if isinstance(reply, Reply) else Reply(reply) for reply in replies]
