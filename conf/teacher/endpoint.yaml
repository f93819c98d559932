# `joppo teach` with any OpenAI-compatible server, which is sent the photos. The key is read from $OPENAI_API_KEY.
_target_: joppo.teaching.endpoint.Endpoint
url: null # as in http://localhost:8000/v1
model: null
workers: 8 # requests at once
retries: 6 # of one request, with growing pauses
timeout: 300 # seconds
max_tokens: 1024
temperature: null # by default the server's own, as reasoning models refuse any other
side: 768 # a photo's longer side, as sent
