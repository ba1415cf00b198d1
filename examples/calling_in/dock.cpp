// A simulator that owns its loop, and asks Paceline for each action. docs/serving.md shows how to train it.
//   g++ -O2 -o dock dock.cpp && ./dock http://127.0.0.1:8490 [EPISODES]
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>

// One HTTP connection, which is kept open for all calls.
struct Server {
  std::string address;
  int link = -1;

  explicit Server(std::string url) : address(url.substr(url.find("//") + 2)) {
    std::string host = address.substr(0, address.rfind(':')), port = address.substr(host.size() + 1);
    addrinfo wanted{}, *found;
    wanted.ai_family = AF_INET, wanted.ai_socktype = SOCK_STREAM;
    if (getaddrinfo(host.c_str(), port.c_str(), &wanted, &found)) fail("unknown host");
    link = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(link, found->ai_addr, found->ai_addrlen)) fail("nothing listens at " + address);
    freeaddrinfo(found);
  }

  // Returns the action, or -1 once the episode has ended. It exits when the training run has finished.
  int act(std::string body) {
    const char *token = std::getenv("PACELINE_HUB_TOKEN");
    std::string request = "POST /act HTTP/1.1\r\nHost: " + address + "\r\nContent-Length: " +
        std::to_string(body.size()) + (token ? "\r\nAuthorization: Bearer " + std::string(token) : "") +
        "\r\n\r\n" + body, reply;
    if (write(link, request.data(), request.size()) < 0) fail("the server has gone");
    while (reply.empty() || reply.back() != '}') {  // Every reply ends with one JSON object.
      char part[4096];
      ssize_t size = read(link, part, sizeof part);
      if (size <= 0) fail("the server has gone");
      reply.append(part, size);
    }
    int status = std::stoi(reply.substr(9, 3));
    if (status == 410) std::exit(0);
    if (status != 200) fail(reply.substr(reply.find('{')));
    std::string action = reply.substr(reply.rfind(':') + 1);
    return action.find("null") == std::string::npos ? std::stoi(action) : -1;
  }

  [[noreturn]] static void fail(std::string reason) {
    std::fprintf(stderr, "dock: %s\n", reason.c_str());
    std::exit(1);
  }
};

// A boat drifts on a line. It goes left, waits or goes right, and pays for its distance from the dock at 0.
int main(int argc, char **argv) {
  if (argc < 2) Server::fail("usage: dock http://HOST:PORT [EPISODES]");
  Server server(argv[1]);
  std::string session = "\"session\": \"dock-" + std::to_string(std::random_device{}()) + "\"";
  std::mt19937 random(getpid());
  std::uniform_real_distribution<double> uniform(-1, 1);
  long episodes = argc > 2 ? std::atol(argv[2]) : 1L << 30;
  double total = 0;
  for (long episode = 0; episode < episodes; episode++) {
    double position = uniform(random);
    auto seen = [&] { return "{" + session + ", \"observation\": [" + std::to_string(position) + "]"; };
    int action = server.act(seen() + "}");  // An episode's first call has no reward.
    for (int step = 1; action >= 0; step++) {
      position = std::clamp(position + 0.25 * (action - 1) + 0.02 * uniform(random), -1.0, 1.0);
      double reward = -std::abs(position);
      total += reward;
      action = server.act(seen() + ", \"reward\": " + std::to_string(reward) +
                          ", \"truncated\": " + (step == 10 ? "true}" : "false}"));
    }
  }
  std::printf("Mean return %.2f\n", total / episodes);
}
