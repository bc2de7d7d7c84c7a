"""A web app whose workers share one agent.

Run:  SHOP_STORE=shop.db gunicorn --workers 4 --preload --chdir examples shop:app
Or:   SHOP_STORE=shop.db uwsgi --http-socket 127.0.0.1:8000 -M -p 4 --chdir examples -w shop:app
Then: GET /choose?user=ID gives a decision, and POST /reward?id=ID&reward=1 pays it.
"""

import json
import os
from urllib.parse import parse_qsl

import thompsonlab as tl

agent = tl.live(["red", "green", "blue"], store=os.environ["SHOP_STORE"], name="button")


def answer(path, query):
    if path == "/choose":
        decision = agent.choose(user=query.get("user"))
        return {"id": decision.id, "arm": decision.arm, "worker": os.getpid()}
    agent.reward(int(query["id"]), float(query["reward"]))
    return {}


def app(environ, start_response):
    try:
        status, body = (
            "200 OK",
            answer(environ["PATH_INFO"], dict(parse_qsl(environ["QUERY_STRING"]))),
        )
    except tl.StoreError as error:
        print(error, file=environ["wsgi.errors"])
        status = "500 Internal Server Error" if error.lasting else "503 Service Unavailable"
        body = {"error": "The reward was not taken."}
    except (KeyError, ValueError) as error:  # tl.InputError is a ValueError
        status, body = "400 Bad Request", {"error": str(error)}
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(body).encode()]
